#pragma once

#include <string>

namespace hone::worker {

/// A file that lives in memory only, so that a board needs no writable disk.
class MemoryFile {
 public:
  explicit MemoryFile(const std::string& bytes);
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string path() const { return "/proc/self/fd/" + std::to_string(file_); }

 private:
  int file_;
};

class Library {
 public:
  explicit Library(const std::string& bytes);
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  template <class Function>
  Function find(const std::string& symbol) const {
    return reinterpret_cast<Function>(address(symbol));
  }

 private:
  void* address(const std::string& symbol) const;

  MemoryFile file_;
  void* handle_;
};

}  // namespace hone::worker
