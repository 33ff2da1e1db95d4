#include "database/locks.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "compiler/support/arithmetic.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, 5> kLocalLockOptions{
    "nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock"};
constexpr std::array<std::string_view, 6> kLocalLockSystems{
    "fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone", "fuse.goofys", "fuse.mount-s3"};

std::string unescaped(std::string folder) {
  for (size_t at = 0; (at = folder.find("\\040", at)) != std::string::npos;)
    folder.erase(at, 3)[at] = ' ';
  return folder.ends_with('/') ? folder : folder + "/";
}

struct flock byteOf(const std::string& jobId) {
  constexpr off_t kFirst = off_t{1} << 48;
  const auto offset = static_cast<off_t>(std::stoull(stableHash(jobId).substr(0, 10), nullptr, 16));
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = kFirst + offset, .l_len = 1};
}

}  // namespace

std::string mountWithoutSharedLocks(std::istream& mounts, const std::string& path) {
  std::string found;
  size_t longest = 0;
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = split(line, " ");
    if (fields.size() < 4) continue;
    const std::string folder = unescaped(fields[1]);
    if (!path.starts_with(folder) || folder.size() < longest) continue;
    longest = folder.size();
    found = contains(kLocalLockSystems, fields[2]) ? fields[2] : "";
    for (const std::string& option : split(fields[3], ",")) {
      if (contains(kLocalLockOptions, option)) found = fields[2] + " with " + option;
    }
  }
  return found;
}

void requireSharedLocks(const std::string& path) {
  std::ifstream mounts("/proc/mounts");
  const std::string mount = mountWithoutSharedLocks(
      mounts, std::filesystem::weakly_canonical(std::filesystem::absolute(path)));
  require(mount.empty(),
          "{}: it is on {}, where locks do not reach other hosts, so two writers would destroy it; "
          "write to a local file, and copy that there",
          path, mount);
}

std::unique_lock<std::recursive_mutex> lockOutOtherThreads() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

JobLocks::JobLocks(const std::string& database, bool writable)
    : file_(open(database.c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC)) {
  if (file_ < 0) fail("{}: {}; check the path", database, systemError());
}

JobLocks::~JobLocks() {
  const auto alone = lockOutOtherThreads();
  close(file_);
}

bool JobLocks::claim(const std::string& jobId) {
  struct flock byte = byteOf(jobId);
  return fcntl(file_, F_OFD_SETLK, &byte) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool JobLocks::isClaimed(const std::string& jobId) const {
  struct flock byte = byteOf(jobId);
  return fcntl(file_, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

}  // namespace hone
