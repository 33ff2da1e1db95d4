#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>

#include "compiler/support/process.h"

namespace hone {

/// Names each phase of a search, and now and then says how far a long one has come.
class Progress {
 public:
  explicit Progress(std::function<void(const std::string&)> say) : say_(std::move(say)) {}

  void begin(std::string phase) {
    phase_ = std::move(phase);
    lastSaid_ = Clock::now();
    say_(phase_);
  }

  void at(int64_t done, int64_t all) {
    constexpr double kSecondsBetween = 10;
    if (secondsSince(lastSaid_) < kSecondsBetween) return;
    lastSaid_ = Clock::now();
    say_(all > 1 ? fmt::format("{}: {}%", phase_, 100 * done / all) : phase_);
  }

 private:
  std::function<void(const std::string&)> say_;
  std::string phase_;
  Clock::time_point lastSaid_;
};

}  // namespace hone
