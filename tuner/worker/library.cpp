#include "tuner/worker/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace hone::worker {

MemoryFile::MemoryFile(const std::string& bytes) : file_(memfd_create("hone", MFD_CLOEXEC)) {
  if (file_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t written = write(file_, rest.data(), rest.size());
    if (written <= 0) {
      close(file_);
      throw std::runtime_error("cannot write a file to memory");
    }
    rest.remove_prefix(written);
  }
}

MemoryFile::~MemoryFile() { close(file_); }

Library::Library(const std::string& bytes)
    : file_(bytes), handle_(dlopen(file_.path().c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) throw std::runtime_error(dlerror());
}

Library::~Library() { dlclose(handle_); }

void* Library::address(const std::string& symbol) const {
  void* found = dlsym(handle_, symbol.c_str());
  if (found == nullptr) throw std::runtime_error("no symbol " + symbol);
  return found;
}

}  // namespace hone::worker
