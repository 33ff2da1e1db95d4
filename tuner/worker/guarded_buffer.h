#pragma once

#include <cstddef>
#include <string_view>

namespace hone {

/// Memory for a kernel under test, on huge pages like a deployed model's, with a known pattern on
/// both sides that reveals a stray write.
class GuardedBuffer {
 public:
  /// Buffers of different `colour` start in different cache sets, as planned tensors do.
  GuardedBuffer(size_t size, size_t colour);
  ~GuardedBuffer();
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  char* data() const { return data_; }
  std::string_view bytes() const { return {data_, size_}; }
  bool guardsAreIntact() const;
  void makeReadOnly();

  /// Evicts the contents from every cache of every core.
  void flush() const;

 private:
  char* mapping_;
  size_t mappingSize_;
  char* data_;
  size_t size_;
};

}  // namespace hone
