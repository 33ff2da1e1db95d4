#pragma once

#include <cmath>

#include "compiler/ops/value.h"

namespace hone {

struct ValueBounds {
  double lowest = -HUGE_VAL;
  double highest = HUGE_VAL;
};

/// What the operators behind a value show of its elements. It passes over overflow and NaNs, so a
/// run must check what it relies on.
ValueBounds boundsOf(const Value& value);

}  // namespace hone
