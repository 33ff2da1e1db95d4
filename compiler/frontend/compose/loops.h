#pragma once

#include "compiler/ops/value.h"

namespace hone {

struct Loop {
  Values state;
  Value limit;  ///< The most trips, if there is such a number.
  bool hasRows = false;
  /// Is asked before each trip, unless it is empty.
  std::function<Value(const Values& state)> goesOn;
  /// Gives the next state, and then one row for each stack. `trip` is an int64 from 0 on.
  std::function<Values(const Value& trip, const Values& state)> body;
};

/// The last state, and then the rows of all trips, stacked along a new first axis.
///
/// The body is translated once, and a run goes round it. A loop is unrolled instead if it is very
/// short or constant, or if its trips are known and only that keeps its shapes fixed.
Values translateLoop(Builder& builder, const Loop& loop);

/// What lies at the int64 `position` along `axis`, without that axis.
Value rowAt(const Value& x, int64_t axis, const Value& position);

}  // namespace hone
