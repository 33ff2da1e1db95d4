#include "compiler/frontend/compose/resample.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

Value copyPositions(const Value& x, int64_t axis, const Shape& positions) {
  const int64_t factor = std::ssize(positions) / x.extent(axis);
  bool stretches = factor > 0;
  for (int64_t i = 0; stretches && i < std::ssize(positions); ++i)
    stretches = positions[i] == i / factor;
  return stretches ? x.stretch(axis, factor) : x.gather(axis, x.builder().integers(positions));
}

}  // namespace

Value resample(const Value& x, int64_t axis, int64_t extent,
               const std::function<std::vector<Tap>(int64_t)>& tapsOf) {
  axis = normalizeAxis(axis, x.rank());
  Dims shape = x.dims();
  shape[axis] = extent;
  checkShape(shape.capacities());
  if (shape.product() == 0) return x.like(0).broadcast(shape);
  require(x.extent(axis) > 0, "an empty axis cannot be resized");
  const int64_t taps = std::ssize(tapsOf(0));
  require(taps * extent <= kMostGeneratedElements,
          "resizing to {} needs a table beyond the limit of {} values", extent,
          kMostGeneratedElements);
  Shape positions(taps * extent);
  std::vector<double> weights(positions.size());
  for (int64_t i = 0; i < extent; ++i) {
    int64_t slot = i;
    for (const auto [position, weight] : tapsOf(i)) {
      positions[slot] = std::clamp<int64_t>(position, 0, x.extent(axis) - 1);
      weights[std::exchange(slot, slot + extent)] = weight;
    }
  }
  if (taps == 1) return copyPositions(x, axis, positions);

  Builder& builder = x.builder();
  const Value from = builder.integers(positions).reshape({taps, extent});
  Shape spread(x.rank() - axis + 1, 1);
  spread[0] = taps;
  spread[1] = extent;
  const Value factors =
      builder.constant(Tensor::ofReals({DType::Float64, spread}, weights)).cast(x.dtype());
  constexpr int kMostSpelledOut = 4;
  if (taps > kMostSpelledOut)
    return (x.gather(axis, from) * factors).reduce("reduce_sum", {axis}, false);
  Value sum;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Value term =
        x.gather(axis, from.slice(0, tap, 1).squeeze(0)) * factors.slice(0, tap, 1).squeeze(0);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace hone
