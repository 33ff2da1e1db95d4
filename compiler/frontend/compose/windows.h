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

  /// `x` with the `margins`. The attributes hold only the `pads`, so they apply to this.
  Value withMargins(const Value& x, const Value& fill) const;
  Attrs convAttrs(int64_t groups) const;
  Attrs poolAttrs() const;
  Value sums(const Value& x) const;
  Value maxima(const Value& x) const;

  Shape size;
  Shape strides;
  Shape dilations;
  Shape pads;    ///< All starts, then all ends.
  Dims margins;  ///< Likewise, the padding that differs from run to run.
};

/// The extents between the batch and the channels.
Dims spatialShape(const Value& x);

/// How many elements of `x` lie under each window, with the padding of `counted` if that is given.
Value windowSizes(const Value& x, Window window, const Window* counted, DType dtype);

}  // namespace hone
