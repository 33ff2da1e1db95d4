#pragma once

// Reads images between their pixels, at positions that a run computes.

#include "compiler/ops/value.h"

namespace hone {

/// The two pixels around each position along one axis, and their weights.
struct Between {
  Values pixels;
  Values weights;
};

/// A pixel outside the image weighs nothing.
Between pixelsAround(const Value& position, const Dim& extent);

/// Combines by `op` the four weighted pixels of `image`, which is `[image, y, x, channel]`. `which`
/// is the int64 number of the image. The channels become a new last axis.
Value sampleBilinear(const Value& image, const Value& which, const Between& rows,
                     const Between& columns, std::string_view op = "add");

}  // namespace hone
