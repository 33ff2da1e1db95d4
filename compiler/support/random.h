#pragma once

#include <cstdint>
#include <vector>

namespace hone {

/// SplitMix64. The standard distributions differ between libraries; a seed here means one thing.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  int below(int limit) { return static_cast<int>(next() % static_cast<uint64_t>(limit)); }
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return unit() < probability; }

  template <class T>
  const T& pick(const std::vector<T>& options) {
    return options[next() % options.size()];
  }

 private:
  uint64_t state_;
};

}  // namespace hone
