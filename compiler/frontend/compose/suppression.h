#pragma once

#include "compiler/ops/value.h"

namespace hone {

/// A box is dropped if its score is at most `score`, or if its intersection over union with a
/// better one exceeds `overlap`. Both are one float.
struct Thresholds {
  Value overlap;
  Value score;
};

/// Boxes `[..., 4]` of any two opposite corners, as their least and their greatest.
Value withOrderedCorners(const Value& boxes);

/// Takes ordered boxes `[image, box, 4]` and scores `[image, class, box]`. Gives the int64
/// positions `[image, class, room]` of the `most` best boxes that stay, and then -1.
Value suppress(const Value& boxes, const Value& scores, const Thresholds& thresholds,
               const Value& most, const Dim& room);

/// Does the same for the boxes `[box, 4]` and scores `[box]` of one class, but a box that stays
/// also lowers the scores of its neighbours. Gives the positions, and the scores that were left.
Values suppressSoftly(const Value& boxes, const Value& scores, const Thresholds& thresholds,
                      const Value& sigma, const Value& most, const Dim& room);

/// The float32 just below `threshold`, so that to exceed it is to reach that.
Value justBelow(const Value& threshold);

}  // namespace hone
