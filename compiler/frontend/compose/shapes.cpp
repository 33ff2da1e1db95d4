#include "compiler/frontend/compose/shapes.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

int64_t sourceOf(int64_t position, int64_t extent, PadMode mode) {
  if (mode == PadMode::Wrap) return floorMod(position, extent);
  if (mode == PadMode::Edge || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  const int64_t period = mode == PadMode::Reflect ? 2 * extent - 2 : 2 * extent;
  const int64_t phase = floorMod(position, period);
  return phase < extent ? phase : period - phase - (mode == PadMode::Reflect ? 0 : 1);
}

void requireBlock(const Value& x, int64_t block) {
  require(x.rank() == 4 && block > 0 && block < (1 << 15), "a block of {} does not suit {}", block,
          print(x.shape()));
}

}  // namespace

Value sliceRange(const Value& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  const int64_t extent = x.extent(axis);
  require(step != 0, "a step is zero");
  if (extent == 0) return x;
  step = std::clamp(step, -extent, extent);
  const auto clamped = [&](int64_t at, int64_t lowest) {
    return std::clamp(at < 0 ? at + extent : at, lowest, step < 0 ? extent - 1 : extent);
  };
  const int64_t first = clamped(start, 0);
  const int64_t span = clamped(end, step < 0 ? -1 : 0) - first;
  return x.slice(axis, first,
                 std::max<int64_t>(ceilDiv(step < 0 ? -span : span, std::abs(step)), 0), step);
}

Values splitInto(const Value& x, int64_t axis, const Shape& sizes) {
  Values pieces;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= x.extent(axis), "a piece of {} does not fit an axis of {}", size,
            x.extent(axis));
    pieces.push_back(x.slice(axis, first, size));
    first += size;
  }
  require(first == x.extent(axis), "the pieces add up to {}, not {}", first, x.extent(axis));
  return pieces;
}

Values splitEvenly(const Value& x, int64_t axis, int64_t pieces) {
  require(pieces > 0 && pieces <= kMostNodes, "cannot split into {} pieces", pieces);
  return splitInto(x, axis, Shape(pieces, x.extent(axis) / pieces));
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = part.unsqueeze(axis);
  return concat(parts, axis);
}

Value tile(Value x, const Shape& repeats) {
  require(count(repeats) == x.rank(), "repeats {} do not fit {}", print(repeats), print(x.shape()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    Shape spread = shape;
    spread.insert(spread.begin() + axis, repeats[axis]);
    const Value copies = x.unsqueeze(axis).broadcast(spread);
    shape[axis] *= repeats[axis];
    x = copies.reshape(shape);
  }
  return x;
}

Value squeezeAxes(const Value& x, const Shape& axes) {
  const Shape named = normalizeAxes(axes, x.rank());
  Value result = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (named.empty() ? x.extent(axis) == 1 : contains(named, axis)) result = result.squeeze(axis);
  }
  return result;
}

Value rangeOf(const Value& start, const Value& limit, const Value& step, FloatRange floats) {
  // A long double holds every int64.
  const auto number = [](const Value& value) -> long double {
    require(value.isKnown(),
            "the range decides a shape, but depends on the model's inputs; make it a constant");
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
  const double length = std::max(std::ceil(steps), 0.0);
  require(length <= kMostGeneratedElements,
          "the range is endless or exceeds the limit of {} values", kMostGeneratedElements);
  Builder& builder = start.builder();
  if (!accumulates)
    return builder.iota(static_cast<int64_t>(length), dtype) * step.reshape({}) + start.reshape({});
  std::vector<double> values(static_cast<size_t>(length), static_cast<double>(first));
  for (size_t i = 1; i < values.size(); ++i) values[i] = roundTo(dtype, values[i - 1] + stride);
  const Value range = builder.constant(Tensor::ofReals({dtype, {std::ssize(values)}}, values));
  builder.graph.markMended(range.id());
  return range;
}

Value padAxis(Value x, int64_t axis, int64_t before, int64_t after, PadMode mode,
              const Value& fill) {
  for (const int64_t margin : {before, after})
    require(margin >= -x.extent(axis) && margin <= kMaxElements, "a padding of {} is out of range",
            margin);
  const int64_t cropped = std::max<int64_t>(-before, 0);
  x = x.slice(axis, cropped, x.extent(axis) - cropped + std::min<int64_t>(after, 0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (mode == PadMode::Constant || before + after == 0) return x.pad(axis, before, after, fill);
  require(x.extent(axis) > 0, "an empty axis has nothing to pad with");
  Shape positions = x.builder().iota(before + x.extent(axis) + after).tensor().integers();
  for (int64_t& position : positions) position = sourceOf(position - before, x.extent(axis), mode);
  return x.gather(axis, x.builder().integers(positions));
}

Value depthToSpace(const Value& x, int64_t block, bool channelsFirst) {
  requireBlock(x, block);
  const Shape& in = x.shape();
  const int64_t channels = in[3] / (block * block);
  const Value blocks =
      channelsFirst
          ? x.reshape({in[0], in[1], in[2], channels, block, block}).transpose({0, 1, 4, 2, 5, 3})
          : x.reshape({in[0], in[1], in[2], block, block, channels}).moveAxis(3, 2);
  return blocks.reshape({in[0], in[1] * block, in[2] * block, channels});
}

Value spaceToDepth(const Value& x, int64_t block) {
  requireBlock(x, block);
  const Shape& in = x.shape();
  return x.reshape({in[0], in[1] / block, block, in[2] / block, block, in[3]})
      .moveAxis(2, 3)
      .reshape({in[0], in[1] / block, in[2] / block, block * block * in[3]});
}

Value reverseSequences(const Value& x, const Value& lengths, int64_t timeAxis, int64_t batchAxis) {
  const Value time = x.builder().iota(x.extent(timeAxis)).along(timeAxis, x.rank());
  const Value length = lengths.cast(DType::Int64).along(batchAxis, x.rank());
  const Value source = select(less(time, length), length - 1 - time, time).broadcast(x.shape());
  return x.op("gather_elements", {source}, {{"axis", {normalizeAxis(timeAxis, x.rank())}}});
}

Value oneHot(const Value& indices, int64_t depth, int64_t axis, const Value& on, const Value& off) {
  const Value positions =
      indices.builder().iota(depth, indices.dtype()).along(axis, indices.rank() + 1);
  return select(equal(indices.unsqueeze(axis), positions), on.reshape({}), off.reshape({}));
}

}  // namespace hone
