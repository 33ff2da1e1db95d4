#include "compiler/support/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultGigabytes = 10;
/// Kernels are small, and each trimming lists them all.
constexpr int64_t kLimitPerKernelShare = 32;

std::string variableOr(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

/// The user may have named a folder that holds other things too.
bool isNamedByHash(const fs::path& path) {
  constexpr size_t kDigits = 32;
  const std::string stem = path.stem();
  return stem.size() == kDigits && stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone); entry != fs::directory_iterator();
       entry.increment(gone)) {
    if (isNamedByHash(*entry)) entries.push_back(*entry);
  }
  return entries;
}

void trim(const std::vector<fs::path>& folders, int64_t limit) {
  struct File {
    std::pair<int64_t, int64_t> lastUse;
    int64_t bytes = 0;
    fs::path path;
  };
  std::vector<File> files;
  for (const fs::path& folder : folders) {
    for (const fs::path& path : entriesOf(folder)) {
      struct stat status{};
      if (lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
        files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, status.st_size, path});
    }
  }
  std::ranges::sort(files, std::greater(), &File::lastUse);
  for (const File& file : files) {
    if (file.bytes <= limit) {
      limit -= file.bytes;
    } else if (unlink(file.path.c_str()) == 0) {
      rmdir(file.path.parent_path().c_str());
    }
  }
}

}  // namespace

Cache Cache::ofUser() {
  constexpr double kMostGigabytes = 1e9;
  const std::string text = variableOr("HONE_CACHE_GB", std::to_string(kDefaultGigabytes));
  double gigabytes = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), gigabytes).ptr;
  require(*end == '\0' && gigabytes >= 0,
          "HONE_CACHE_GB is {}; give a number of gigabytes, such as 2.5", quote(text));
  return {fs::absolute(variableOr("HONE_CACHE_DIR", userFolder("XDG_CACHE_HOME", ".cache"))),
          static_cast<int64_t>(1e9 * std::min(gigabytes, kMostGigabytes))};
}

std::string Cache::folder(const std::string& name) const {
  std::string path = root + "/" + name;
  makePrivateFolder(path);
  struct stat status{};
  require(stat(path.c_str(), &status) == 0 && status.st_uid == geteuid(), ErrorKind::System,
          "{} is another user's", path);
  return path;
}

void Cache::trimKernels() const { trim({root + "/kernels"}, limit / kLimitPerKernelShare); }

void Cache::trimModels() const { trim(entriesOf(root), limit - limit / kLimitPerKernelShare); }

std::string stampOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string cacheKeyOf(std::string_view content) {
  // The command and both libraries are built together, so they share their entries.
  static const std::string kBuildOfHone = stampOf(ownProgram("hone"));
  return stableHash(kBuildOfHone + stableHash(content));
}

void markUsed(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

std::string userFolder(const char* variable, const char* underHome) {
  return fs::absolute(variableOr(variable, variableOr("HOME", "") + "/" + underHome)) / "hone";
}

void makePrivateFolder(const std::string& path) {
  std::error_code ignored;
  fs::create_directories(fs::path(path).parent_path(), ignored);
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    fail(ErrorKind::System, "{}: {}", path, systemError());
}

}  // namespace hone
