#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace hone::worker {

/// Adds up how long this thread has run between start() and stop(), and how long it has waited for
/// a processor. Waiting at other times, as for hone on the same core, spoils no timing.
class LoadMeter {
 public:
  LoadMeter();
  ~LoadMeter();
  LoadMeter(const LoadMeter&) = delete;
  LoadMeter& operator=(const LoadMeter&) = delete;

  void start() { add(-1); }
  void stop() { add(1); }

  /// The two sums, in nanoseconds.
  std::string text() const { return std::to_string(sums_[0]) + " " + std::to_string(sums_[1]); }

 private:
  void add(int sign);

  int file_;
  std::array<int64_t, 2> sums_{};
};

}  // namespace hone::worker
