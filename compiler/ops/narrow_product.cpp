#include "compiler/ops/narrow_product.h"

#include "compiler/ops/channel_mixing.h"
#include "compiler/ops/narrow_tensor.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/softmax.h"
#include "compiler/ops/window.h"
#include "compiler/ops/winograd.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// A factor, and which of its elements the axes of the product take.
struct UsedFactor {
  Factor factor;
  Indices indices;
};

template <class List>
List joined(List front, const List& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

template <class List>
List withoutLast(List list) {
  list.pop_back();
  return list;
}

/// The axes that the rounded rows of a product have. If they can, they have only one, so that a
/// block of them is one range, whether or not a schedule fuses the product's rows.
class RowAxes {
 public:
  RowAxes(const OpTypes& op, Dims rows)
      : rows_(std::move(rows)), areApart_(op.has(kRowsApartAttribute.name)) {}

  Dims dims() const { return areApart_ ? rows_ : Dims{rows_.product()}; }
  int rank() const { return areApart_ ? count(rows_) : 1; }

  Indices of(const Indices& row) const {
    return areApart_ ? row : Indices{flatten(row, rows_.capacities())};
  }

  /// The inverse, from the first of `indices`.
  Indices rowAt(const Indices& indices) const {
    const Indices own(indices.begin(), indices.begin() + rank());
    return areApart_ ? own : reshapedIndices(rows_, dims(), own);
  }

 private:
  Dims rows_;
  bool areApart_;
};

NarrowFormat formatOf(const OpTypes& op) { return narrowFormatOf(op.attrs).value(); }

ElementSource elementsOf(const Program& program, int stage) {
  return [&program, stage](const Indices& indices) { return program.at(stage, indices); };
}

Expr multiplyOnce(const OpCall& op, const Dims& shape, const Dims& depth, const UsedFactor& data,
                  const UsedFactor& weights) {
  const NarrowFormat format = formatOf(op);
  const NarrowFactor left(op.program, format, data.factor);
  const NarrowFactor right(op.program, format == NarrowFormat::UInt8 ? NarrowFormat::Int8 : format,
                           weights.factor);
  const int sums = op.program.reduce(op.name + ".product", shape, ScalarOp::Add, depth,
                                     left.termAt(data.indices) * right.termAt(weights.indices));
  return left.rescale(right.rescale(op.program.at(sums, axesOf(shape)), weights.indices),
                      data.indices);
}

/// Adds the stages of a product, and returns its float32 element. Each further term of a split one
/// takes the rest of one operand, and is a part of its own. The product of both rests is too small
/// to count.
Expr multiply(const OpCall& op, const Dims& shape, const Dims& depth, const UsedFactor& data,
              const UsedFactor& weights) {
  Expr sum = multiplyOnce(op, shape, depth, data, weights);
  const int64_t terms = op.has(kSplitAttribute.name) ? op.number(kSplitAttribute.name) : 1;
  for (int64_t term = 1; term < terms; ++term) {
    std::array factors{data, weights};
    factors.at(term - 1).factor.isRest = true;
    const int rest = op.program.compute(op.name + ".rest", shape,
                                        multiplyOnce(op, shape, depth, factors[0], factors[1]));
    op.program[rest].isKept = true;
    sum = sum + op.program.at(rest, axesOf(shape));
  }
  return sum;
}

/// The lines along the last axis of `stage`.
UsedFactor rowsOf(const OpCall& op, int stage, const Indices& indices) {
  const Dims shape = op.program[stage].type.dims();
  const RowAxes rows(op, withoutLast(shape));
  const auto at = [&op, stage, rows](const Indices& element) {
    return op.program.at(stage, joined(rows.rowAt(element), {element.back()}));
  };
  return {{op.name + ".rows", joined(rows.dims(), {shape.back()}), rows.rank(), 1, at},
          joined(rows.of(withoutLast(indices)), {indices.back()})};
}

/// The rows of the data, if another kernel has rounded them to the product's format.
std::optional<Factor> roundedRowsOf(const OpCall& op) {
  const std::optional<NarrowStages> stages = narrowBehind(op.program, op.stages[0]);
  if (!stages || op.has(kSplitAttribute.name) ||
      op.program[stages->values].type.dtype != NarrowRows{formatOf(op)}.dtype())
    return std::nullopt;
  return Factor{.firstDepthAxis = op.inputs[0].rank() - 1, .rounded = stages};
}

/// The lines along the last axis but one of `stage`.
UsedFactor columnsOf(const OpCall& op, int stage, Indices indices) {
  const Dims shape = op.program[stage].type.dims();
  return {{op.name + ".columns", shape, count(shape) - 2, 1, elementsOf(op.program, stage)},
          std::move(indices)};
}

/// Rounds the powers of a softmax, and divides the product by their sum. That sum also bounds the
/// sum of their squares, so a row needs no pass to find its size.
Expr multiplySoftmax(const OpCall& op, const SoftmaxStages& softmax, const Indices& indices,
                     const UsedFactor& weights) {
  const Dims rows = op.program[softmax.sum].type.dims();
  UsedFactor powers = rowsOf(op, softmax.exp, indices);
  powers.factor.keepsInfinities = false;
  powers.factor.sizeAt = [&](const Indices& line) {
    if (!isScaledByNorm(formatOf(op))) return sizeTerm(formatOf(op), floatLiteral(1));
    return cast(
        DType::Float64,
        op.program.at(softmax.sum, joined(RowAxes(op, withoutLast(rows)).rowAt(line), {0})));
  };
  const Expr product = multiply(op, op.result.dims(), {op.dims(0).back()}, powers, weights);
  return product * op.program.at(softmax.scale, broadcastIndices(rows.capacities(), indices));
}

constexpr int64_t kMostTaps = 5;
constexpr int64_t kMostPieces = 3;

std::vector<WinogradAxis> tilesOf(const OpCall& op) {
  const int64_t tile = op.number(kWinogradAttribute.name);
  if (op.result.rank() == 4) return squareTiles(op.result.dims(), tile);
  const Dim outputs = op.result.dim(1);
  const int64_t window = op.shape(1)[0];
  return {{.outputs = outputs.capacity(),
           .window = window,
           .dilation = op.list("dilations")[0],
           .tile = tile,
           .taps = ceilDiv(window, ceilDiv(window, kMostTaps)),
           .varyingOutputs = outputs.varies() ? std::optional(outputs) : std::nullopt}};
}

/// Each point of each tile has a scale of its own.
int defineNarrowWinograd(const OpCall& op) {
  const int padded = padSpatially(op.program, op.stages[0], op.list("pads"), floatLiteral(0));
  const auto product = [&](const BilinearProduct& of) {
    UsedFactor input = rowsOf(op, of.input, of.inInput);
    input.factor.keepsInfinities = false;
    const Expr element =
        multiply(op, of.shape, {of.depth}, input, columnsOf(op, of.weights, of.inWeights));
    return op.program.compute(op.name + ".rescaled", of.shape, element);
  };
  const std::vector<WinogradAxis> axes = tilesOf(op);
  const WinogradConv conv{
      .name = op.name,
      .data = padded,
      .weights = op.stages[1],
      .batch = op.result.dim(0),
      .axes = axes,
      .points = axes[0].taps == 3 ? WinogradPoints::Balanced : WinogradPoints::Fitted,
      .keepsGrid = op.has(kRowsApartAttribute.name)};
  return op.define(expandWinograd(op.program, conv, product));
}

Factor paddedBfloats(const OpCall& op) {
  const int padded = padSpatially(op.program, op.stages[0], op.list("pads"), floatLiteral(0));
  return {op.name + ".rows", op.program[padded].type.dims(), 0, 0, elementsOf(op.program, padded)};
}

/// The windows can share one rounded image if it has no scales, or if each is a single pixel.
int defineOnImage(const OpCall& op, const Factor& image) {
  const Shape depth = withoutLast(op.shape(1));
  const Indices tap = axesOver(depth, op.result.rank());
  const Index filter = op.axes().back();
  Indices position = underTap(op, op.axes(), tap);
  position.back() =
      filter / (op.result.shape.back() / op.number("groups")) * depth.back() + tap.back();
  return op.define(multiply(op, op.result.dims(), depth, {image, position},
                            columnsOf(op, op.stages[1], joined(tap, {filter}))));
}

/// A convolution as a matrix product whose rows are copies of its windows, so that each window has
/// a scale of its own, and an infinity stays within those that hold it.
class PatchProduct {
 public:
  explicit PatchProduct(const OpCall& op)
      : op_(op),
        format_(formatOf(op)),
        pixels_(op, withoutLast(op.result.dims())),
        groups_(op.number("groups")),
        depth_(withoutLast(op.shape(1))),
        window_(withoutLast(depth_)),
        channels_(depth_.back()) {
    constexpr int64_t kFewChannels = 16;
    joinsPixels_ = channels_ < kFewChannels && groups_ == 1 && window_.back() > 1 &&
                   op.list("dilations").back() == 1;
    if (!joinsPixels_) return;
    depth_.pop_back();
    depth_.back() = roundUp(window_.back() * channels_, isScaledByNorm(format_) ? 2 : 4);
  }

  int define() const {
    const Indices tap = axesOver(depth_, op_.result.rank());
    const Index filter = op_.axes().back();
    const Indices line =
        joined(pixels_.of(withoutLast(op_.axes())), {filter / (op_.result.shape.back() / groups_)});
    return op_.define(multiply(op_, op_.result.dims(), depth_, {patches(), joined(line, tap)},
                               {filters(), joined(tap, {filter})}));
  }

 private:
  /// The position in the window and the channel of a term. Filling may lie beyond the window.
  Indices tapOf(Indices term) const {
    if (!joinsPixels_) return term;
    const Index run = term.back();
    term.back() = run / channels_;
    return joined(term, {run % channels_});
  }

  Factor patches() const {
    Shape pads = op_.list("pads");
    if (joinsPixels_) pads.back() += ceilDiv(depth_.back(), channels_) - window_.back();
    const int padded = padSpatially(op_.program, op_.stages[0], pads, floatLiteral(0));
    const auto at = [this, padded](const Indices& element) {
      const auto group = element.begin() + pixels_.rank();
      const Indices tap = tapOf({group + 1, element.end()});
      const Indices pixel = underTap(op_, pixels_.rowAt(element), tap);
      return op_.program.at(padded, joined(pixel, {*group * channels_ + tap.back()}));
    };
    Factor factor{op_.name + ".rows", joined<Dims>(joined(pixels_.dims(), {groups_}), depth_),
                  pixels_.rank() + 1, count(depth_), at};
    if (elementCount(window_) == 1) return factor;
    factor.sizeAt = [this, sizes = sizesOfWindows()](const Indices& line) {
      return op_.program.at(sizes, joined(pixels_.rowAt(line), {line.back()}));
    };
    return factor;
  }

  /// `[batch, spatial..., group]`. Windows overlap, so each pixel is reduced once, and then the
  /// window one axis at a time.
  int sizesOfWindows() const {
    const ScalarOp reducer = sizeReducer(format_);
    Dims shape = joined(withoutLast(op_.dims(0)), {groups_});
    Indices source = axesOf(shape);
    source.back() = source.back() * channels_ + Var{count(shape), channels_};
    int sizes = op_.program.reduce(op_.name + ".rows.size", shape, reducer, {channels_},
                                   sizeTerm(format_, op_.at(0, source)));
    for (int axis = 0; axis < count(window_); ++axis) {
      const Dim extent = std::exchange(shape[axis + 1], op_.result.dim(axis + 1));
      source = axesOf(shape);
      Index& position = source[axis + 1];
      position = position * op_.list("strides")[axis] - op_.list("pads")[axis] +
                 Index(Var{count(shape), window_[axis]}) * op_.list("dilations")[axis];
      const Expr size = op_.program.at(sizes, source);
      sizes = op_.program.reduce(
          op_.name + ".rows.size", shape, reducer, {window_[axis]},
          op_.program.below(position, extent, size, identityOf(reducer, size->type)));
    }
    return sizes;
  }

  Factor filters() const {
    const auto at = [this](const Indices& element) {
      const Indices tap = tapOf(withoutLast(element));
      return guard({{tap[count(window_) - 1], 0, window_.back()}},
                   op_.at(1, joined(tap, {element.back()})), floatLiteral(0));
    };
    return {op_.name + ".columns", joined(depth_, {op_.result.shape.back()}), 0, count(depth_), at};
  }

  const OpCall& op_;
  NarrowFormat format_;
  RowAxes pixels_;  ///< Of the result, with its batch.
  int64_t groups_;
  Shape depth_;
  Shape window_;
  int64_t channels_;  ///< Of one group.
  /// With few channels, a row of the window is one run of terms. Zero weights fill its last word.
  bool joinsPixels_ = false;
};

}  // namespace

bool hasWinogradForm(const Attrs& attrs, const Shape& weights) {
  if (count(weights) == 3) {
    return weights[0] >= 3 && weights[0] <= kMostPieces * kMostTaps &&
           attrs.at("strides") == Shape{1} && attrs.at("groups") == Shape{1};
  }
  return count(weights) == 4 && weights[0] == 3 && weights[1] == 3 &&
         attrs.at("strides") == Shape{1, 1} && attrs.at("dilations") == Shape{1, 1} &&
         attrs.at("groups") == Shape{1};
}

bool sharesRoundedImage(const Attrs& attrs, const Shape& weights) {
  if (attrs.contains(kWinogradAttribute.name)) return false;
  return narrowFormatOf(attrs) == NarrowFormat::Bfloat16 ||
         (elementCount(withoutLast(withoutLast(weights))) == 1 && attrs.at("groups") == Shape{1} &&
          std::ranges::max(attrs.at("pads")) == 0);
}

bool hasPlainRows(const Dims& data, const Dims& result) {
  return std::ranges::all_of(
      std::array{withoutLast(data), withoutLast(result)},
      [](const Dims& rows) { return isPlainReshape(rows, {rows.product()}); });
}

void checkNarrowProduct(const OpTypes& op, const Dims& result, int64_t depth) {
  const std::optional<NarrowFormat> format = narrowFormatOf(op.attrs);
  if (format && op.has(kWinogradAttribute.name)) {
    const int64_t tile = op.number(kWinogradAttribute.name);
    require(format != NarrowFormat::UInt8 && (tile == 2 || tile == 4) &&
                hasWinogradForm(op.attrs, op.shape(1)),
            "winograd is 2 or 4, in a signed narrow format, on a dense convolution with stride 1 "
            "and a window of 3x3 or of 3 to 15");
  }
  require(
      !op.has(kMixedAttribute.name) || (format == NarrowFormat::Int8 &&
                                        !op.dims(0).back().varies() && depth % kMixedChannels == 0),
      "only a product in int8 of a multiple of {} terms can be mixed", kMixedChannels);
  if (op.has(kSplitAttribute.name)) {
    const int64_t terms = op.number(kSplitAttribute.name);
    require(format && !isScaledByNorm(*format) && (terms == 2 || terms == 3) &&
                !op.has(kWinogradAttribute.name) && !op.has(kMixedAttribute.name),
            "split is 2 or 3, on a plain product in int8 or bfloat16");
  }
  if (!format) return;
  require(op.has(kRowsApartAttribute.name) || hasPlainRows(op.dims(0), result),
          "a narrow product needs rows_apart, unless only the outermost axis of its rows varies");
  require(count(op.inputs) == 2 && op.inputs[0].dtype == DType::Float32,
          "only a product of two float32 operands can be narrow");
  require(depth > 0 && depth <= mostTermsOf(*format), "a sum of {} takes 1 to {} terms, not {}",
          nameOf(*format), mostTermsOf(*format), depth);
}

int defineNarrowMatmul(const OpCall& op) {
  const int rank = op.result.rank();
  const Var depth{rank, op.shape(0).back()};
  Indices left = op.axes();
  Indices right = left;
  left[rank - 1] = right[rank - 2] = depth;
  const Indices inData = broadcastIndices(op.shape(0), left);
  UsedFactor weights = columnsOf(op, op.stages[1], broadcastIndices(op.shape(1), right));
  const std::optional<Factor> rounded = roundedRowsOf(op);
  UsedFactor data = rounded ? UsedFactor{*rounded, inData} : rowsOf(op, op.stages[0], inData);
  if (op.has(kMixedAttribute.name)) {
    if (!rounded) data.factor = mixChannels(op.program, data.factor, 1.0 / kMixedChannels);
    weights.factor = mixChannels(op.program, weights.factor, 1);
  } else if (const std::optional<SoftmaxStages> softmax = softmaxBehind(op.program, op.stages[0]);
             softmax && !op.has(kSplitAttribute.name)) {
    return op.define(multiplySoftmax(op, *softmax, inData, weights));
  }
  return op.define(multiply(op, op.result.dims(), {op.dims(0).back()}, data, weights));
}

int defineNarrowMatmul(const OpCall& op, const Factor& weights) {
  const Indices result = op.axes();
  const Var depth{2, op.shape(0).back()};
  return op.define(multiply(op, op.result.dims(), {op.dims(0).back()},
                            rowsOf(op, op.stages[0], {result[0], depth}),
                            {weights, {depth, result[1]}}));
}

int defineNarrowConv(const OpCall& op) {
  if (op.has(kWinogradAttribute.name)) return defineNarrowWinograd(op);
  std::optional<Factor> image = roundedRowsOf(op);
  if (image && sharesRoundedImage(op.attrs, op.shape(1))) {
    int& values = image->rounded->values;
    values =
        padSpatially(op.program, values, op.list("pads"), zeroOf(op.program[values].type.dtype));
    return defineOnImage(op, *image);
  }
  return formatOf(op) == NarrowFormat::Bfloat16 ? defineOnImage(op, paddedBfloats(op))
                                                : PatchProduct(op).define();
}

}  // namespace hone
