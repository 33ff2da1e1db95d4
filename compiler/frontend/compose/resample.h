#pragma once

// Resizing, one axis at a time, from tables that are made at compile time.

#include "compiler/ops/value.h"

namespace hone {

struct Tap {
  int64_t position = 0;  ///< Clamped to the axis.
  double weight = 1;
};

/// Gives `axis` a new `extent`. Each result is the weighted sum of the elements that `tapsOf` names
/// for it, which must be equally many for all. One tap is copied, whatever its weight.
Value resample(const Value& x, int64_t axis, int64_t extent,
               const std::function<std::vector<Tap>(int64_t)>& tapsOf);

}  // namespace hone
