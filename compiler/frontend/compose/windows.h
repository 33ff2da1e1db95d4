#pragma once

// Sliding windows over channels-last tensors.

#include "compiler/ops/value.h"

namespace hone {

struct Window {
  /// Fails unless all have one value for each spatial axis of `x`, or two for the pads, in range.
  Window(const Value& x, Shape size, Shape strides, Shape dilations, Shape pads);

  int rank() const { return count(size); }
  int64_t span(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  /// Splits `total` between the ends of `axis`. An odd one goes to the end, or else to the start.
  void setPadding(int axis, int64_t total, bool moreAtEnd);
  /// Pads so that there is a window for each stride of `extents`, which are spatial only.
  void padToSame(const Dims& extents, bool moreAtEnd);

  Attrs convAttrs(int64_t groups) const;
  Attrs poolAttrs() const;

  Shape size;
  Shape strides;
  Shape dilations;
  Shape pads;  ///< All starts, then all ends.
};

/// The extents between the batch and the channels.
Dims spatialShape(const Value& x);

/// How many elements of `x`, with `counted` of its padding, lie under each window.
Value windowSizes(const Value& x, Window window, const Shape& counted, DType dtype);

}  // namespace hone
