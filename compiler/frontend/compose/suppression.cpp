#include "compiler/frontend/compose/suppression.h"

#include <cmath>
#include <limits>

#include "compiler/frontend/compose/math.h"

namespace hone {

Value withOrderedCorners(const Value& boxes) {
  const Value first = boxes.slice(-1, 0, 2);
  const Value second = boxes.slice(-1, 2, 2);
  return concat({minimum(first, second), maximum(first, second)}, -1);
}

Value suppress(const Value& boxes, const Value& scores, const Thresholds& thresholds,
               const Value& most, const Dim& room) {
  const Value limits = concat({thresholds.overlap.reshape({1}), thresholds.score.reshape({1})}, 0);
  return boxes.routine("suppress", {scores, limits, most.reshape({}).cast(DType::Int64)},
                       Attrs().set("room", {room}));
}

Values suppressSoftly(const Value& boxes, const Value& scores, const Thresholds& thresholds,
                      const Value& sigma, const Value& most, const Dim& room) {
  const Value limits = concat(
      {thresholds.overlap.reshape({1}), thresholds.score.reshape({1}), sigma.reshape({1})}, 0);
  const Value rows =
      boxes.routine("suppress_softly", {scores, limits, most.reshape({}).cast(DType::Int64)},
                    Attrs().set("room", {room}));
  return {rows.slice(1, 0, 1).squeeze(1).cast(DType::Int64),
          rows.slice(1, 1, 1).squeeze(1).cast(DType::Float32)};
}

Value justBelow(const Value& threshold) {
  const Value bits = bitcast(threshold, DType::Int32);
  const Value moved = bitcast(select(less(0.0, threshold), bits - 1, bits + 1), DType::Float32);
  const Value below = select(equal(threshold, 0.0), -std::numeric_limits<float>::min(), moved);
  return select(equal(threshold, -HUGE_VAL), threshold, below);
}

}  // namespace hone
