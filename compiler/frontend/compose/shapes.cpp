#include "compiler/frontend/compose/shapes.h"

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

Value sourcesOf(const Value& positions, const Value& extent, PadMode mode) {
  if (mode == PadMode::Wrap) return floorRemainder(positions, extent);
  if (mode == PadMode::Edge) return clamp(positions, 0.0, extent - 1);
  const bool repeatsEdge = mode == PadMode::Symmetric;
  const Value period = repeatsEdge ? extent * 2 : maximum(extent * 2 - 2, 1);
  const Value phase = floorRemainder(positions, period);
  return select(less(phase, extent), phase, period - phase - (repeatsEdge ? 1 : 0));
}

void requireBlock(const Value& x, int64_t block) {
  require(x.rank() == 4 && block > 0 && block < (1 << 15), "a block of {} does not suit {}", block,
          print(x.dims()));
}

/// Whether a squeeze that names no axes drops this one. It fails if that differs between runs.
bool isUnit(const Value& x, int axis) { return !isAtMost(2, x.dim(axis)) && x.extent(axis) == 1; }

/// None unless the ends are formulas, and the step is a whole number.
Value rangeOfExtents(const Value& start, const Value& limit, const Value& step) {
  Dims numbers;
  for (const Value& value : {start, limit, step}) {
    const std::optional<Dims> formulas = value.reshape({}).formulas();
    if (!formulas) return {};
    numbers.push_back(formulas->front());
  }
  if (numbers[2].varies() || numbers[2] == 0) return {};
  const int64_t stride = numbers[2].constant();
  const Dim span = (numbers[1] - numbers[0]) * (stride < 0 ? -1 : 1);
  const Value steps =
      start.builder().iota(maxOf(ceilDiv(span, std::abs(stride)), 0), start.dtype());
  return steps * step.reshape({}) + start.reshape({});
}

}  // namespace

Dim fromStart(const Dim& position, const Dim& extent) {
  const Dim at = position.varies()
                     ? position
                     : std::clamp(position.constant(), -2 * kMaxElements, 2 * kMaxElements);
  return at + minOf(maxOf(0 - at, 0), 1) * extent;
}

Value sliceBetween(const Value& x, int64_t axis, const Dim& first, const Dim& end, int64_t step) {
  const int64_t capacity = x.dim(axis).capacity();
  if (capacity == 0) return x;
  step = std::clamp(step, -capacity, capacity);
  const Dim span = step < 0 ? first - end : end - first;
  return x.sliceWithin(axis, first, maxOf(ceilDiv(span, std::abs(step)), 0), step);
}

Value sliceRange(const Value& x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  const Dim extent = x.dim(axis);
  require(step != 0, "a step is zero");
  // The general formula of a tail would hide its bound.
  if (extent.varies() && step == 1 && !start.varies() && start.constant() < 0 &&
      isAtMost(extent, fromStart(end, extent))) {
    const Dim length = minOf(extent, -std::max(start.constant(), -kMaxElements));
    return x.sliceWithin(axis, extent - length, length);
  }
  const auto clamped = [&](const Dim& at, int64_t lowest) {
    return minOf(maxOf(fromStart(at, extent), lowest), step < 0 ? extent - 1 : extent);
  };
  return sliceBetween(x, axis, clamped(start, 0), clamped(end, step < 0 ? -1 : 0), step);
}

Values splitInto(const Value& x, int64_t axis, const Dims& sizes) {
  Values pieces;
  Dim first = 0;
  for (const Dim& size : sizes) {
    require(!isAtMost(size, -1) && size.range().lowest <= x.dim(axis).capacity(),
            "a piece of {} does not fit an axis of {}", print(size), print(x.dim(axis)));
    x.builder().requireAtMost(0, size);
    pieces.push_back(x.slice(axis, first, isAtMost(size, 0) ? 0 : size));
    first = first + size;
  }
  require((first - x.dim(axis)).varies() || first == x.dim(axis), "the pieces add up to {}, not {}",
          print(first), print(x.dim(axis)));
  x.builder().requireEqual(first, x.dim(axis));
  return pieces;
}

Values splitEvenly(const Value& x, int64_t axis, int64_t pieces) {
  require(pieces > 0 && pieces <= kMostNodes, "cannot split into {} pieces", pieces);
  return splitInto(x, axis, Dims(pieces, floorDiv(x.dim(axis), pieces)));
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = part.unsqueeze(axis);
  return concat(parts, axis);
}

Value tile(Value x, const Dims& repeats) {
  require(count(repeats) == x.rank(), "repeats {} do not fit {}", print(repeats), print(x.dims()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = x.dims();
    Dims spread = shape;
    spread.insert(spread.begin() + axis, repeats[axis]);
    const Value copies = x.unsqueeze(axis).broadcast(spread);
    shape[axis] = shape[axis] * repeats[axis];
    x = copies.reshape(shape);
  }
  return x;
}

Value squeezeAxes(const Value& x, const Shape& axes) {
  const Shape named = normalizeAxes(axes, x.rank());
  Value result = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (named.empty() ? isUnit(x, axis) : contains(named, axis)) result = result.squeeze(axis);
  }
  return result;
}

Value rangeOf(const Value& start, const Value& limit, const Value& step, FloatRange floats) {
  if (!start.isKnown() || !limit.isKnown() || !step.isKnown()) {
    const Value range = rangeOfExtents(start, limit, step);
    return range ? range : rangeComputed(start, limit, step);
  }
  // A long double holds every int64.
  const auto number = [](const Value& value) -> long double {
    const Tensor scalar = value.reshape({}).tensor();
    if (isFloat(value.dtype())) return scalar.real(0);
    return scalar.integer(0);
  };
  const long double first = number(start);
  const auto span = static_cast<double>(number(limit) - first);
  const auto stride = static_cast<double>(number(step));
  const DType dtype = start.dtype();
  const bool accumulates = floats == FloatRange::Accumulated && isFloat(dtype);
  const double steps = accumulates ? roundTo(dtype, roundTo(dtype, span) / stride) : span / stride;
  const long double exact = (number(limit) - first) / number(step);
  const auto length = std::max<long double>(std::ceil(isFloat(dtype) ? steps : exact), 0);
  require(length <= kMostGeneratedElements,
          "the range is endless or exceeds the limit of {} values", kMostGeneratedElements);
  Builder& builder = start.builder();
  if (!accumulates)
    return builder.iota(static_cast<int64_t>(length), dtype) * step.reshape({}) + start.reshape({});
  std::vector<double> values(static_cast<size_t>(length), static_cast<double>(first));
  for (size_t i = 1; i < values.size(); ++i) values[i] = roundTo(dtype, values[i - 1] + stride);
  return builder.constant(Tensor::ofReals({dtype, {std::ssize(values)}}, values));
}

Value padAxis(Value x, int64_t axis, Dim before, Dim after, PadMode mode, const Value& fill) {
  for (const Dim& margin : {before, after})
    require(
        margin.range().highest >= -x.dim(axis).capacity() && margin.range().lowest <= kMaxElements,
        "a padding of {} is out of range", print(margin));
  // Where a margin may have either sign, this has a tighter bound than the sum of the parts.
  const Dim length = before + x.dim(axis) + after;
  const Dim cropped = maxOf(0 - before, 0);
  x = x.slice(axis, cropped, x.dim(axis) - cropped + minOf(after, 0));
  before = maxOf(before, 0);
  after = maxOf(after, 0);
  if (mode == PadMode::Constant || before + after == 0)
    return x.pad(axis, before, after, fill).sliceWithin(axis, 0, length);
  require(x.dim(axis) != 0, "an empty axis has nothing to pad with");
  Builder& builder = x.builder();
  const Value positions = builder.iota(length) - builder.extent(before);
  const Value sources = sourcesOf(positions, builder.extent(x.dim(axis)), mode);
  return x.gather(axis, sources.isKnown() ? builder.constant(sources.tensor()) : sources);
}

Value depthToSpace(const Value& x, int64_t block, bool channelsFirst) {
  requireBlock(x, block);
  const Dims in = x.dims();
  const int64_t channels = x.extent(3) / (block * block);
  const Value blocks =
      channelsFirst
          ? x.reshape({in[0], in[1], in[2], channels, block, block}).transpose({0, 1, 4, 2, 5, 3})
          : x.reshape({in[0], in[1], in[2], block, block, channels}).moveAxis(3, 2);
  return blocks.reshape({in[0], in[1] * block, in[2] * block, channels});
}

Value spaceToDepth(const Value& x, int64_t block) {
  requireBlock(x, block);
  const Dims in = x.dims();
  const Dim height = floorDiv(in[1], block);
  const Dim width = floorDiv(in[2], block);
  return x.reshape({in[0], height, block, width, block, in[3]})
      .moveAxis(2, 3)
      .reshape({in[0], height, width, block * block * in[3]});
}

Value reverseSequences(const Value& x, const Value& lengths, int64_t timeAxis, int64_t batchAxis) {
  const Value time = x.builder().iota(x.dim(timeAxis)).along(timeAxis, x.rank());
  const Value length = lengths.cast(DType::Int64).along(batchAxis, x.rank());
  x.builder().checkLengths(length, x.dim(timeAxis));
  const Value source = select(less(time, length), length - 1 - time, time).broadcast(x.dims());
  return x.op("gather_elements", {source}, {{"axis", {normalizeAxis(timeAxis, x.rank())}}});
}

Value oneHot(const Value& indices, const Dim& depth, int64_t axis, const Value& on,
             const Value& off) {
  const Value positions =
      indices.builder().iota(depth, indices.dtype()).along(axis, indices.rank() + 1);
  return select(equal(indices.unsqueeze(axis), positions), on.reshape({}), off.reshape({}));
}

}  // namespace hone
