#pragma once

#include <functional>
#include <span>
#include <variant>

#include "compiler/support/unnamed_file.h"

namespace hone {

/// One file of a package, wherever its bytes lie. That is never under a name on a disk.
class PackageMember {
 public:
  /// Fills a buffer, or less of it at the end, and returns how much.
  using Reader = std::function<size_t(std::span<char>)>;

  PackageMember(std::string name, std::string bytes)
      : name_(std::move(name)), content_(std::move(bytes)) {}
  PackageMember(std::string name, std::shared_ptr<const UnnamedFile> file)
      : name_(std::move(name)), content_(std::move(file)) {}
  /// A parameter file, which goes straight into the memory that processes share.
  PackageMember(std::string name, size_t size, const Reader& read);

  const std::string& name() const { return name_; }
  size_t size() const;
  std::string read(size_t at = 0, size_t most = SIZE_MAX) const;
  void forEachChunk(const std::function<void(std::string_view)>& visit) const;

  /// Each moves the bytes there, unless they are there already.
  std::shared_ptr<const char> inSharedMemory();
  std::shared_ptr<const UnnamedFile> inFile(std::shared_ptr<UnnamedFile> (*create)());

 private:
  struct Shared {
    std::shared_ptr<const char> data;
    size_t size = 0;
  };

  std::string name_;
  std::variant<std::string, std::shared_ptr<const UnnamedFile>, Shared> content_;
};

}  // namespace hone
