#include "compiler/package/sample_files.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::vector<std::string> entriesOf(const std::string& folder) {
  std::error_code problem;
  const std::filesystem::directory_iterator entries(folder, problem);
  require(!problem, "{}: {}; name a folder with one .npz file for each run", folder,
          problem.message());
  std::vector<std::string> paths;
  for (const std::filesystem::path& entry : entries) {
    // macOS leaves a hidden ._NAME.npz beside each file that it copies.
    if (!entry.filename().string().starts_with('.')) paths.push_back(entry);
  }
  std::ranges::sort(paths, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

std::vector<std::string> arrayFilesIn(const std::string& folder) {
  std::vector<std::string> paths = entriesOf(folder);
  std::erase_if(paths, [](const std::string& path) {
    return !lowerCase(path).ends_with(".npz") && !lowerCase(path).ends_with(".npy");
  });
  return paths;
}

}  // namespace

std::vector<std::vector<std::string>> sampleStreams(const std::string& path) {
  std::error_code problem;
  if (std::filesystem::is_regular_file(path, problem)) return {{path}};
  std::vector<std::vector<std::string>> streams{arrayFilesIn(path)};
  for (const std::string& entry : entriesOf(path)) {
    if (std::filesystem::is_directory(entry, problem)) streams.push_back(arrayFilesIn(entry));
  }
  std::erase(streams, std::vector<std::string>());
  require(!streams.empty(),
          "{}: there is no .npz file in this folder; save one for each run, with numpy.savez(FILE, "
          "**inputs)",
          path);
  return streams;
}

}  // namespace hone
