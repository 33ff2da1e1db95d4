#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

struct archive;

namespace hone {

enum class ArchiveFormat : uint8_t { Tar, Zip };

/// Reads the regular files of an archive in order.
class ArchiveReader {
 public:
  ArchiveReader(const std::string& path, ArchiveFormat format);

  /// Moves to the next file; false at the end.
  bool next();
  const std::string& name() const { return name_; }
  /// As its header states it.
  size_t size() const { return size_; }

  /// Up to `size` more bytes of the current file; fewer only at its end.
  std::string read(size_t size);
  size_t fill(std::span<char> into);

 private:
  [[noreturn]] void failWithCause() const;

  std::unique_ptr<archive, int (*)(archive*)> archive_;
  ArchiveFormat format_;
  std::string name_;
  size_t size_ = 0;
};

/// Writes an uncompressed archive that depends on nothing but its files' names and contents.
class ArchiveWriter {
 public:
  ArchiveWriter(const std::string& path, ArchiveFormat format);

  void beginFile(const std::string& name, size_t size);
  void write(std::string_view bytes);
  void finish();

 private:
  void check(bool succeeded) const;

  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace hone
