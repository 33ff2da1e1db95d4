#pragma once

// Operators that depend on the order along an axis, as comparisons and reductions.

#include "compiler/ops/value.h"

namespace hone {

/// The int64 position of the first or last extreme element. The axis stays, with an extent of 1.
Value argExtremum(const Value& x, int64_t axis, bool largest, bool last = false);

/// The `k` most extreme elements in order, and their int64 positions. Ties go to the earlier one.
Values topK(const Value& x, int64_t axis, int64_t k, bool largest);

/// The running "add" or "mul" along `axis`.
Value cumulative(Value x, std::string_view op, int64_t axis, bool exclusive, bool reverse);

}  // namespace hone
