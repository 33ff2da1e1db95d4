#pragma once

// Operators that depend on the order along an axis.

#include "compiler/ops/value.h"

namespace hone {

/// The int64 position of the first or last extreme element. The axis stays, with an extent of 1.
Value argExtremum(const Value& x, int64_t axis, bool largest, bool last = false);

/// The `k` most extreme elements in order, and their int64 positions. Ties go to the earlier one.
Values topK(const Value& x, int64_t axis, const Dim& k, bool largest);

/// The int64 positions of the elements that are not zero, in the flattened tensor.
Value positionsOfTrue(const Value& x);
/// The same as coordinates, `[axis, element]`.
Value coordinatesOfTrue(const Value& x);

struct Unique {
  Value rows;
  Value firstPositions;
  Value inverse;  ///< For each row of the operand, which of `rows` it is.
  Value counts;
};

/// The distinct rows along axis 0, in their order if `isSorted`, and else as they first appear.
Unique uniqueRows(const Value& x, bool isSorted);

/// The running "add" or "mul" along `axis`.
Value cumulative(Value x, std::string_view op, int64_t axis, bool exclusive, bool reverse);

}  // namespace hone
