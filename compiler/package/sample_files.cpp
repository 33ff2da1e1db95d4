#include "compiler/package/sample_files.h"

#include <algorithm>
#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

std::vector<std::string> sampleFiles(const std::string& path) {
  std::error_code problem;
  if (std::filesystem::is_regular_file(path, problem)) return {path};
  const std::filesystem::directory_iterator entries(path, problem);
  require(!problem, "{}: {}; name a folder with one .npz file for each run", path,
          problem.message());
  std::vector<std::string> files;
  for (const std::filesystem::path& entry : entries) {
    // macOS leaves a hidden ._NAME.npz beside each file that it copies.
    const bool isHidden = entry.filename().string().starts_with('.');
    if (!isHidden && lowerCase(entry.extension()) == ".npz") files.push_back(entry);
  }
  require(!files.empty(),
          "{}: there is no .npz file in this folder; save one for each run, with numpy.savez(FILE, "
          "**inputs)",
          path);
  std::ranges::sort(files);
  return files;
}

}  // namespace hone
