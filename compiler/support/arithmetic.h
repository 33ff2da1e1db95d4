#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace hone {

constexpr int64_t kCacheLineBytes = 64;

/// These take a positive divisor and any dividend.
constexpr int64_t floorDiv(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t floorMod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
constexpr int64_t ceilDiv(int64_t a, int64_t b) { return -floorDiv(-a, b); }
constexpr int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

/// A container's size as the `int` that ids, axes and positions use.
template <class Container>
constexpr int count(const Container& container) {
  return static_cast<int>(container.size());
}

template <class Container, class Value>
bool contains(const Container& container, const Value& value) {
  return std::find(container.begin(), container.end(), value) != container.end();
}

/// The upper median, or 0 of nothing.
inline double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + count(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace hone
