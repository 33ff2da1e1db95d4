#pragma once

#include <map>
#include <string>

#include "compiler/support/tensor.h"
#include "compiler/support/unnamed_file.h"

namespace hone {

struct StoredConstant {
  std::string hash;  ///< Of its content.
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// Streams constants to a file as they are packed, so that only one is in memory at a time.
class ConstantWriter {
 public:
  ConstantWriter(const UnnamedFile& file, int64_t alignment) : file_(file), alignment_(alignment) {}

  /// Returns the tensor's offset. Equal contents are stored once.
  int64_t add(const Tensor& tensor);
  int64_t size() const { return size_; }
  /// Those that are not empty, in their order.
  const std::vector<StoredConstant>& stored() const { return stored_; }

  /// Writes the file's header, which identifies its content, and returns it.
  std::string finish();

 private:
  const UnnamedFile& file_;
  int64_t alignment_;
  std::map<std::string, int64_t> offsets_;
  std::vector<StoredConstant> stored_;
  std::string hashes_;
  int64_t size_ = 0;
};

/// Of a whole parameter file, as a package's own code computes it.
uint64_t checksumOfParams(const UnnamedFile& file);

}  // namespace hone
