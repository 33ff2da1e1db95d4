#pragma once

#include <sys/mman.h>

#include <memory>

#include "compiler/support/tensor.h"

namespace hone::test {

/// A copy of a tensor between two pages that cannot be touched. It lies against one of them.
class FencedBuffer {
 public:
  FencedBuffer(const Tensor& tensor, bool isAtEnd) : type_(tensor.type()) {
    constexpr int64_t kPage = 65536;
    const int64_t room = roundUp(type_.bytes(), kPage);
    const auto size = static_cast<size_t>(room + 2 * kPage);
    auto* base =
        static_cast<char*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mapping_.reset(base, [size](char* start) { munmap(start, size); });
    mprotect(base + kPage, room, PROT_READ | PROT_WRITE);
    data_ = base + kPage + (isAtEnd ? room - type_.bytes() : 0);
    std::ranges::copy(tensor.bytes(), data_);
  }

  void* data() const { return data_; }
  Tensor tensor() const { return {type_, {data_, static_cast<size_t>(type_.bytes())}}; }

 private:
  TensorType type_;
  std::shared_ptr<char> mapping_;
  char* data_ = nullptr;
};

}  // namespace hone::test
