#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace hone {

/// A file that no folder lists, so that it ends with this process, however that ends.
class UnnamedFile {
 public:
  static std::shared_ptr<UnnamedFile> inMemory();
  static std::shared_ptr<UnnamedFile> inTempFolder();

  /// Takes over `descriptor`. `place` is for messages.
  UnnamedFile(int descriptor, std::string place)
      : descriptor_(descriptor), place_(std::move(place)) {}
  ~UnnamedFile();
  UnnamedFile(const UnnamedFile&) = delete;
  UnnamedFile& operator=(const UnnamedFile&) = delete;

  int descriptor() const { return descriptor_; }
  /// By which this process can open it.
  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  size_t size() const;

  void write(size_t at, std::string_view bytes) const;
  /// Fewer than `most` only at the end.
  std::string read(size_t at, size_t most) const;

 private:
  int descriptor_;
  std::string place_;
};

}  // namespace hone
