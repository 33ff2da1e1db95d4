#include "compiler/support/files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "compiler/support/error.h"
#include "compiler/support/unnamed_file.h"

namespace hone {

namespace fs = std::filesystem;

namespace {

/// Lets no one read `file` who could not read the one that it replaces.
void copyAccess(const std::string& from, const UnnamedFile& file) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  struct stat before{};
  if (stat(from.c_str(), &before) != 0) return;
  const int to = file.descriptor();
  const bool keepsGroup = fchown(to, before.st_uid, before.st_gid) == 0 ||
                          fchown(to, static_cast<uid_t>(-1), before.st_gid) == 0;
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
  fremovexattr(to, kAccessList);
  const bool keepsList = size <= 0 || fsetxattr(to, kAccessList, list.data(), size, 0) == 0;
  fchmod(to, before.st_mode & (keepsGroup && keepsList ? ACCESSPERMS : S_IRWXU));
}

}  // namespace

std::string systemError() { return std::generic_category().message(errno); }

void requireFile(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail("{}: {}; check the path", path, systemError());
  require(!fs::is_directory(path), "{}: this is a folder; name a file", path);
}

void requireWritable(const std::string& path) {
  require(!path.empty(), "the output path is empty; name a file");
  require(!fs::is_directory(path), "{}: this is a folder; name a file", path);
  const fs::path folder = fs::absolute(path).parent_path();
  if (access(fs::exists(path) ? path.c_str() : folder.c_str(), W_OK) != 0) {
    fail(ErrorKind::System, "{}: cannot write there ({}); create the folder or choose another",
         path, systemError());
  }
}

std::string readFile(const std::string& path) {
  requireFile(path);
  require(fs::is_regular_file(path), "{}: not a regular file; save it to one first", path);
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), std::ssize(bytes)))
    fail(ErrorKind::System, "{}: cannot read: {}", path, systemError());
  return bytes;
}

void writeFile(const std::string& path, std::string_view bytes, const std::string& name) {
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  if (!file)
    fail(ErrorKind::System, "{}: cannot write: {}", name.empty() ? path : name, systemError());
}

void replaceFile(const std::string& path, const std::function<void(const std::string&)>& write) {
  requireWritable(path);
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    write(path);  // A device or a pipe must not be renamed over.
    return;
  }
  const fs::path destination = fs::weakly_canonical(fs::absolute(path));
  const std::string partial = fmt::format("{}.{}.partial", destination.string(), gettid());
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail(ErrorKind::System, "{}: cannot write: {}", path, systemError());
  };
  unlink(partial.c_str());
  // It gets a name only when it is whole, unless the file system cannot do that, as NFS cannot.
  const mode_t mode = fs::exists(destination) ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  int descriptor = open(destination.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  const bool isNamed = descriptor < 0;
  if (isNamed) descriptor = open(partial.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
  check(descriptor >= 0);
  const UnnamedFile file(descriptor, path);
  try {
    write(file.path());
    copyAccess(destination, file);
    check(isNamed ||
          linkat(AT_FDCWD, file.path().c_str(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) == 0);
    check(rename(partial.c_str(), destination.c_str()) == 0);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

void writeText(const std::string& path, std::string_view text) {
  replaceFile(path, [&](const std::string& partial) { writeFile(partial, text, path); });
}

void copyFile(const std::string& source, const std::string& path) {
  replaceFile(path, [&](const std::string& partial) {
    // The streams' own buffers would take a system call for every few pages.
    std::vector<char> buffer(size_t{1} << 20);
    std::ifstream from;
    from.rdbuf()->pubsetbuf(buffer.data(), std::ssize(buffer));
    from.open(source, std::ios::binary);
    std::ofstream file(partial, std::ios::binary);
    file << from.rdbuf();
    file.close();
    if (!file) fail(ErrorKind::System, "{}: cannot write: {}", path, systemError());
  });
}

TempFolder::TempFolder() : owner_(getpid()) {
  const char* parent = std::getenv("TMPDIR");
  path_ = fs::absolute(parent != nullptr && *parent != '\0' ? parent : "/tmp") / "hone-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    fail(ErrorKind::System, "cannot create {}: {}; set TMPDIR to a writable folder", path_,
         systemError());
  }
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  if (owner_ == getpid()) fs::remove_all(path_, ignored);
}

}  // namespace hone
