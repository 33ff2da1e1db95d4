#include "compiler/frontend/compose/shapes.h"

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/tflite/fixed_point.h"

namespace hone {
namespace {

/// What stands for zero in the result.
Value zeroOfResult(const TfliteNode& node) {
  const TfliteOperand& result = node.output();
  return node.builder.scalar(result.dtype, result.quantization ? result.quantization.zero() : 0);
}

Value convertReshape(const TfliteNode& node) {
  if (node.has(1) && node[1].rank() == 1) return reshapeTo(node[0], node[1], false);
  Dims shape = listOf(node.options<tfl::Reshape>().shape());
  if (shape == Dims{0}) shape.clear();  // Old converters wrote a scalar so.
  return node[0].reshape(shape);
}

/// Only uint8 parts may have scales of their own.
Value convertConcatenation(const TfliteNode& node) {
  const auto& options = node.options<tfl::Concatenation>();
  require(options.activation() == tfl::Activation::NONE, ErrorKind::Unsupported,
          "a fused activation is not supported");
  const Quantization& to = node.output().quantization;
  Values parts;
  for (int i = 0; i < count(node.inputs); ++i) {
    const Quantization& from = node.input(i).quantization;
    if (!to || (from.scales == to.scales && from.zeros == to.zeros)) {
      parts.push_back(node[i]);
      continue;
    }
    const float scale = from.scale() * (1 / to.scale());
    const auto zero = static_cast<float>(from.zero());
    parts.push_back(tabulate(node.input(i), node.output(), [&](int32_t value) {
      return std::round((static_cast<float>(value) + zero) * scale - zero * scale);
    }));
  }
  return concat(parts, options.axis());
}

Value convertPack(const TfliteNode& node) {
  Values parts;
  for (int i = 0; i < count(node.inputs); ++i) parts.push_back(node[i]);
  return stack(parts, node.options<tfl::Pack>().axis());
}

Values convertUnpack(const TfliteNode& node) {
  const int64_t axis = node.options<tfl::Unpack>().axis();
  Values parts = splitEvenly(node[0], axis, count(node.outputs));
  for (Value& part : parts) part = part.squeeze(axis);
  return parts;
}

Values convertSplitV(const TfliteNode& node) {
  Shape sizes = node.integers(1);
  int64_t rest = node[0].extent(node.integer(2)) - 1;
  for (const int64_t size : sizes) rest -= std::clamp<int64_t>(size, -1, kMaxElements);
  std::ranges::replace(sizes, int64_t{-1}, rest);
  return splitInto(node[0], node.integer(2), sizes);
}

/// `margins` has a start and an end for each axis from `firstAxis` on.
Value padAxes(Value x, int firstAxis, const Shape& margins, PadMode mode, const Value& fill) {
  require(margins.size() % 2 == 0, "the paddings do not come in pairs");
  for (int i = 0; i < count(margins); i += 2)
    x = padAxis(x, firstAxis + i / 2, margins[i], margins[i + 1], mode, fill);
  return x;
}

Value convertPad(const TfliteNode& node) {
  return padAxes(node[0], 0, node.integers(1), PadMode::Constant,
                 node.has(2) ? node[2].reshape({}) : zeroOfResult(node));
}

Value convertMirrorPad(const TfliteNode& node) {
  return padAxes(node[0], 0, node.integers(1),
                 node.options<tfl::MirrorPad>().symmetric() ? PadMode::Symmetric : PadMode::Reflect,
                 {});
}

/// A size of -1 takes the rest.
Value sliceOfSize(const Value& x, int axis, const Value& start, const Value& size) {
  const std::optional<Dim> fixedStart = formulaOf(start);
  const std::optional<Dim> fixedSize = formulaOf(size);
  require(!fixedStart || !isAtMost(*fixedStart, -1), "a start is negative");
  if (fixedStart && fixedSize)
    return x.slice(axis, *fixedStart, *fixedSize == -1 ? x.dim(axis) - *fixedStart : *fixedSize);
  Builder& builder = x.builder();
  const Value first = start.cast(DType::Int64);
  const Value rest = builder.extent(x.dim(axis)) - first;
  const Value given = size.cast(DType::Int64);
  const Value length =
      fixedSize && *fixedSize != -1 ? given : select(equal(given, -1), rest, given);
  builder.requireAtRunTime(minimum(lessEqual(0.0, first), lessEqual(length, rest)),
                           "the slice is not within its operand; check the inputs");
  return x.gather(axis, builder.iota(extentOf(length, x.dim(axis).capacity())) + first);
}

Value convertSlice(const TfliteNode& node) {
  const Values starts = numbersOf(node[1]);
  const Values sizes = numbersOf(node[2]);
  Value x = node[0];
  require(count(starts) == x.rank() && count(sizes) == x.rank(),
          "the starts and sizes do not fit {}", print(x.dims()));
  for (int axis = 0; axis < x.rank(); ++axis) x = sliceOfSize(x, axis, starts[axis], sizes[axis]);
  return x;
}

/// An absent bound is as far as the axis goes. A length counts from where the start comes to lie.
Value sliceAxis(const Value& x, int axis, const Value& givenBegin, const Value& givenEnd,
                int64_t step, bool endIsLength) {
  const std::optional<Dim> begin = givenBegin ? formulaOf(givenBegin) : std::nullopt;
  std::optional<Dim> end = givenEnd ? formulaOf(givenEnd) : std::nullopt;
  if ((givenBegin && !begin) || (givenEnd && !end)) {
    require(!endIsLength, "a length needs a fixed start; convert the model without offsets");
    const auto orElse = [&](const Value& given, bool isFar) {
      return given ? given : x.builder().extent(isFar ? 2 * kMaxElements : -2 * kMaxElements);
    };
    return sliceComputed(x, axis, orElse(givenBegin, step < 0), orElse(givenEnd, step > 0), step);
  }
  const Dim extent = x.dim(axis);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = lowest + extent;
  const auto resolve = [&](const Dim& at) {
    return minOf(maxOf(fromStart(at, extent), lowest), highest);
  };
  const Dim start = begin ? resolve(*begin) : step > 0 ? lowest : highest;
  if (end && endIsLength) end = start + maxOf(minOf(*end, kMaxElements), -kMaxElements);
  const Dim stop = end ? resolve(*end) : step > 0 ? highest : lowest;
  require(step != 0, "a step is zero");
  if (isAtMost(start, -1)) return x.slice(axis, 0, 0);
  return sliceBetween(x, axis, start, stop, step);
}

Value convertStridedSlice(const TfliteNode& node) {
  const auto& options = node.options<tfl::StridedSlice>();
  const Values begins = numbersOf(node[1]);
  const Values ends = numbersOf(node[2]);
  const Shape steps = node.integers(3);
  require(
      ends.size() == begins.size() && steps.size() == begins.size() && count(begins) <= kMaxRank,
      "begins, ends and strides differ in length");
  Value x = node[0];
  for (int i = 0, axis = 0; i < count(begins); ++i) {
    const auto isSet = [](int mask, int bit) { return (mask >> bit & 1) != 0; };
    if (isSet(options.ellipsis_mask(), i)) {
      axis = x.rank();
      for (int later = i + 1; later < count(begins); ++later)
        axis -= isSet(options.new_axis_mask(), later) ? 0 : 1;
    } else if (isSet(options.new_axis_mask(), i)) {
      x = x.unsqueeze(axis++);
    } else if (isSet(options.shrink_mask(), i)) {
      const std::optional<Dim> at =
          !isSet(options.begin_mask(), i) ? formulaOf(begins[i]) : Dim(steps[i] > 0 ? 0 : -1);
      if (!at) node.builder.checkIndices(begins[i], {x.dim(axis)});
      x = at ? x.slice(axis, isAtMost(*at, -1) ? *at + x.dim(axis) : *at, 1).squeeze(axis)
             : x.gather(axis, begins[i]);
    } else {
      const auto unlessMasked = [&](int mask, const Value& bound) {
        return isSet(mask, i) ? Value() : bound;
      };
      x = sliceAxis(x, axis++, unlessMasked(options.begin_mask(), begins[i]),
                    unlessMasked(options.end_mask(), ends[i]), steps[i], options.end_is_length());
    }
  }
  return x;
}

Value convertGather(const TfliteNode& node) {
  const auto& options = node.options<tfl::Gather>();
  const int64_t batch = options.batch_axes() + (options.batch_axes() < 0 ? node[1].rank() : 0);
  const Value indices = node[1].dtype() == DType::Int16 ? node[1].cast(DType::Int32) : node[1];
  node.builder.checkIndices(indices, {node[0].dim(options.axis())}, Negatives::Refused);
  if (batch == 0) return node[0].gather(options.axis(), indices);
  require(normalizeAxis(options.axis(), node[0].rank()) == batch,
          "only the axis after the batch axes can be gathered");
  return node[0].op("gather_nd", {indices.unsqueeze(-1)}, {{"batch_axes", {batch}}});
}

Value convertRange(const TfliteNode& node) {
  const Value range = rangeOf(node[0], node[1], node[2], FloatRange::Accumulated);
  const Value goesUp = less(0.0, node[2]);
  node.builder.checkAll(
      lessEqual(select(goesUp, node[0], node[1]), select(goesUp, node[1], node[0])),
      "its step leads away from its limit");
  return range;
}

Value convertGatherNd(const TfliteNode& node) {
  const Value result = node[0].op("gather_nd", {node[1]}, {{"batch_axes", {0}}});
  checkCoordinates(node[1], node[0].dims(), 0, Negatives::Refused);
  return result;
}

Value convertEmbeddingLookup(const TfliteNode& node) {
  node.builder.checkIndices(node[0], {node[1].dim(0)}, Negatives::Refused);
  return (isFloat(node.output().dtype) ? node.weights(1) : node[1]).gather(0, node[0]);
}

Value convertReverse(const TfliteNode& node) {
  Value x = node[0];
  for (const int64_t axis : normalizeAxes(node.integers(1), x.rank())) x = x.reversed(axis);
  return x;
}

Value convertTranspose(const TfliteNode& node) {
  Shape order = node.integers(1);
  for (int64_t& axis : order) axis = normalizeAxis(axis, node[0].rank());
  return node[0].transpose(order);
}

/// The last block axis moves first, so that the first one ends up outermost in the batch.
Value convertSpaceToBatch(const TfliteNode& node) {
  const Shape blocks = node.integers(1);
  Value x = padAxes(node[0], 1, node.integers(2), PadMode::Constant, zeroOfResult(node));
  for (int axis = count(blocks); axis > 0; --axis) {
    const int64_t block = blocks[axis - 1];
    require(block > 0 && block <= x.extent(axis), "a block of {} does not fit", block);
    Shape shape = x.shape();
    shape[axis] /= block;
    Shape split = shape;
    split.insert(split.begin() + axis + 1, block);
    shape[0] *= block;
    x = x.reshape(split).moveAxis(axis + 1, 0).reshape(shape);
  }
  return x;
}

Value convertBatchToSpace(const TfliteNode& node) {
  const Shape blocks = node.integers(1);
  Value x = node[0];
  for (int axis = 1; axis <= count(blocks); ++axis) {
    const int64_t block = blocks[axis - 1];
    require(block > 0 && block <= x.extent(0) && axis < x.rank(), "a block of {} does not fit",
            block);
    Shape shape = x.shape();
    shape[0] /= block;
    Shape split = shape;
    split.insert(split.begin(), block);
    shape[axis] *= block;
    x = x.reshape(split).moveAxis(0, axis + 1).reshape(shape);
  }
  Shape crops = node.integers(2);
  for (int64_t& crop : crops) crop = -std::clamp<int64_t>(crop, 0, kMaxElements);
  return padAxes(x, 1, crops, PadMode::Constant, zeroOfResult(node));
}

Value convertOneHot(const TfliteNode& node) {
  return oneHot(node[0], extentOf(node[1]), node.options<tfl::OneHot>().axis(), node[2], node[3]);
}

Value convertBroadcastArgs(const TfliteNode& node) {
  return node.builder.extents(broadcastShapes(node.formulas(0), node.formulas(1)),
                              node.output().dtype);
}

}  // namespace

TfliteConverters tfliteShapeConverters() {
  const std::map<std::string_view, TfliteConversion> all{
      {"BATCH_TO_SPACE_ND", convertBatchToSpace},
      {"BROADCAST_ARGS", convertBroadcastArgs},
      {"BROADCAST_TO", [](const TfliteNode& node) { return node[0].broadcast(node.formulas(1)); }},
      {"CONCATENATION", convertConcatenation},
      {"DEPTH_TO_SPACE",
       [](const TfliteNode& node) {
         return depthToSpace(node[0], node.options<tfl::DepthToSpace>().block());
       }},
      {"EMBEDDING_LOOKUP", convertEmbeddingLookup},
      {"EXPAND_DIMS", [](const TfliteNode& node) { return node[0].unsqueeze(node.integer(1)); }},
      {"FILL", [](const TfliteNode& node) { return node[1].broadcast(node.formulas(0)); }},
      {"GATHER", convertGather},
      {"GATHER_ND", convertGatherNd},
      {"MIRROR_PAD", convertMirrorPad},
      {"ONE_HOT", convertOneHot},
      {"PACK", convertPack},
      {"PAD", convertPad},
      {"PADV2", convertPad},
      {"RANGE", convertRange},
      {"RANK",
       [](const TfliteNode& node) { return node.builder.scalar(DType::Int32, node[0].rank()); }},
      {"RESHAPE", convertReshape},
      {"REVERSE_V2", convertReverse},
      {"SHAPE",
       [](const TfliteNode& node) {
         return node.builder.extents(node[0].dims()).cast(node.output().dtype);
       }},
      {"SLICE", convertSlice},
      {"SPACE_TO_BATCH_ND", convertSpaceToBatch},
      {"SPACE_TO_DEPTH",
       [](const TfliteNode& node) {
         return spaceToDepth(node[0], node.options<tfl::SpaceToDepth>().block());
       }},
      {"SPLIT",
       [](const TfliteNode& node) {
         return splitEvenly(node[1], node.integer(0), count(node.outputs));
       }},
      {"SPLIT_V", convertSplitV},
      {"SQUEEZE",
       [](const TfliteNode& node) {
         return squeezeAxes(node[0], listOf(node.options<tfl::Squeeze>().axes()));
       }},
      {"STRIDED_SLICE", convertStridedSlice},
      {"TILE", [](const TfliteNode& node) { return tile(node[0], node.formulas(1)); }},
      {"TRANSPOSE", convertTranspose},
      {"UNPACK", convertUnpack},
      {"ZEROS_LIKE",
       [](const TfliteNode& node) { return node[0].like(0).broadcast(node[0].dims()); }},
  };
  TfliteConverters converters;
  for (const auto& [name, conversion] : all) converters[name] = forAnyType(conversion);
  return converters;
}

}  // namespace hone
