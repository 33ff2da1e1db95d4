#include "compiler/support/unnamed_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compiler/support/error.h"
#include "compiler/support/files.h"

namespace hone {

std::shared_ptr<UnnamedFile> UnnamedFile::inMemory() {
  const int descriptor = memfd_create("hone", MFD_CLOEXEC);
  if (descriptor < 0) fail(ErrorKind::System, "cannot make a file in memory: {}", systemError());
  return std::make_shared<UnnamedFile>(descriptor, "memory");
}

std::shared_ptr<UnnamedFile> UnnamedFile::inTempFolder() {
  const TempFolder folder;
  const int descriptor = open((folder / "file").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor < 0)
    fail(ErrorKind::System, "cannot write to {}: {}", folder.path(), systemError());
  return std::make_shared<UnnamedFile>(descriptor, "TMPDIR");
}

UnnamedFile::~UnnamedFile() { close(descriptor_); }

size_t UnnamedFile::size() const { return lseek(descriptor_, 0, SEEK_END); }

void UnnamedFile::write(size_t at, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(at));
    if (written <= 0)
      fail(ErrorKind::System, "cannot write to {}: {}; make room there", place_, systemError());
    bytes.remove_prefix(written);
    at += written;
  }
}

std::string UnnamedFile::read(size_t at, size_t most) const {
  std::string bytes(std::min(most, size() - at), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t got =
        pread(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(at + done));
    if (got <= 0) fail(ErrorKind::System, "cannot read from {}: {}", place_, systemError());
    done += got;
  }
  return bytes;
}

}  // namespace hone
