// Matrix products, and sliding windows over channels-last tensors.
#include <array>

#include "compiler/ops/narrow_product.h"
#include "compiler/ops/op.h"
#include "compiler/ops/window.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

template <class Extents>
Extents batchOf(const Extents& matrices) {
  return {matrices.begin(), matrices.end() - 2};
}

/// Narrow integers are multiplied and summed as int32.
DType sumType(DType dtype) {
  requireArithmetic(dtype);
  return isNarrowInteger(dtype) ? DType::Int32 : dtype;
}

/// Float32 data takes narrower weights too.
bool widensWeights(const OpTypes& op) {
  const DType weights = op.inputs[1].dtype;
  return op.inputs[0].dtype == DType::Float32 &&
         (weights == DType::Float16 || weights == DType::Int8 || weights == DType::Int16);
}

OpCall withWideWeights(OpCall op) {
  op.stages[1] = op.program.compute("widened", op.dims(1),
                                    cast(DType::Float32, op.at(1, axesOver(op.shape(1)))));
  op.inputs[1].dtype = DType::Float32;
  return op;
}

DType productType(const OpTypes& op) {
  if (widensWeights(op)) return DType::Float32;
  const DType dtype = sumType(op.inputs[0].dtype);
  require(dtype == sumType(op.inputs[1].dtype), "cannot multiply {} by {}", print(op.inputs[0]),
          print(op.inputs[1]));
  return dtype;
}

Expr product(const OpCall& op, const Expr& a, const Expr& b) {
  return cast(op.result.dtype, a) * cast(op.result.dtype, b);
}

TensorType inferMatmul(const OpTypes& op) {
  const Dims a = op.dims(0);
  const Dims b = op.dims(1);
  if (count(a) < 2 || count(b) < 2 || !agree(a.back(), b[b.size() - 2])) {
    fail("cannot multiply {} by {}", print(op.inputs[0]), print(op.inputs[1]));
  }
  Dims shape = broadcastShapes(batchOf(a), batchOf(b));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  checkNarrowProduct(op, shape, a.back().capacity());
  return TensorType::of(productType(op), shape);
}

int defineMatmul(const OpCall& op) {
  if (widensWeights(op)) return defineMatmul(withWideWeights(op));
  if (op.has(kNarrowAttribute.name)) return defineNarrowMatmul(op);
  const int rank = op.result.rank();
  const Var depth{rank, op.shape(0).back()};
  Indices left = op.axes();
  Indices right = left;
  left[rank - 1] = right[rank - 2] = depth;
  return op.program.reduce(op.name, op.result.dims(), ScalarOp::Add, {op.dims(0).back()},
                           product(op, op.broadcastAt(0, left), op.broadcastAt(1, right)));
}

/// The shape `[batch, spatial..., channels]` after sliding `window` over operand 0.
Dims slide(const OpTypes& op, const Shape& window) {
  const int spatial = count(window);
  const Shape& pads = op.list("pads");
  Dims shape = op.dims(0);
  require(spatial > 0 && count(shape) == spatial + 2 && count(op.list("strides")) == spatial &&
              count(op.list("dilations")) == spatial && count(pads) == 2 * spatial,
          "the input, window, strides, dilations and pads disagree on the number of axes");
  constexpr int64_t kLimit = 1 << 30;
  const auto isFrom = [](int64_t value, int64_t least) { return value >= least && value < kLimit; };
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t stride = op.list("strides")[axis];
    const int64_t dilation = op.list("dilations")[axis];
    require(isFrom(stride, 1) && isFrom(dilation, 1) && isFrom(window[axis], 1) &&
                isFrom(pads[axis], 0) && isFrom(pads[spatial + axis], 0),
            "window sizes, strides and dilations must be positive, and pads not negative");
    const Dim padded = shape[axis + 1] + pads[axis] + pads[spatial + axis];
    const int64_t span = (window[axis] - 1) * dilation + 1;
    require(span <= padded.range().highest, "a window of {} does not fit an input of {}", span,
            print(padded));
    shape[axis + 1] = floorDiv(padded - span, stride) + 1;
  }
  return shape;
}

/// The element of padded operand 0 under the window, whose axes are the first reduction axes.
Expr underWindow(const OpCall& op, const Shape& window, const Index& channel, const Expr& fill) {
  Indices position = underTap(op, op.axes(), axesOver(window, op.result.rank()));
  position.back() = channel;
  return op.program.at(padSpatially(op.program, op.stages[0], op.list("pads"), fill), position);
}

/// Weights are `[window..., input channels of a group, output channels]`. A third operand, if
/// there is one, is the scalar that pads the data.
TensorType inferConv(const OpTypes& op) {
  require(count(op.inputs) == 2 || count(op.inputs) == 3, "conv cannot take {} operands",
          op.inputs.size());
  const Shape& weights = op.shape(1);
  require(count(weights) > 2, "a convolution takes weights with at least 3 axes");
  require(count(op.inputs) == 2 || op.inputs[2] == TensorType{op.inputs[0].dtype, {}},
          "the padding must be a scalar of the data's type");
  Dims shape = slide(op, batchOf(weights));
  require(!op.inputs[1].varies() && !shape.back().varies(),
          "the weights and the channels of a convolution must have fixed extents");
  const int64_t channels = shape.back().constant();
  const int64_t groups = op.number("groups");
  const int64_t perGroup = weights[weights.size() - 2];
  require(groups > 0 && weights.back() > 0 && weights.back() % groups == 0 &&
              channels % groups == 0 && channels / groups == perGroup,
          "{} input and {} output channels do not form {} groups of {} input channels", channels,
          weights.back(), groups, perGroup);
  shape.back() = weights.back();
  checkNarrowProduct(op, shape, elementCount(weights) / weights.back());
  return TensorType::of(productType(op), shape);
}

int defineConv(const OpCall& op) {
  if (widensWeights(op)) return defineConv(withWideWeights(op));
  if (op.has(kNarrowAttribute.name)) return defineNarrowConv(op);
  const Shape& weights = op.shape(1);
  const Shape reduction(weights.begin(), weights.end() - 1);
  const Index filter = op.axes().back();
  Indices tap = axesOver(reduction, op.result.rank());
  const Index group = filter / (weights.back() / op.number("groups"));
  const Index channel = group * reduction.back() + tap.back();
  tap.push_back(filter);
  const Expr fill = count(op.inputs) == 2 ? zeroOf(op.inputs[0].dtype) : op.at(2, {});
  const Expr element = underWindow(op, batchOf(weights), channel, fill);
  return op.program.reduce(op.name, op.result.dims(), ScalarOp::Add, reduction,
                           product(op, element, op.at(1, tap)));
}

template <ScalarOp kReducer>
TensorType inferPool(const OpTypes& op) {
  const DType sum = sumType(op.inputs[0].dtype);
  checkShape(op.list("window"));
  return TensorType::of(kReducer == ScalarOp::Add ? sum : op.inputs[0].dtype,
                        slide(op, op.list("window")));
}

template <ScalarOp kReducer>
int definePool(const OpCall& op) {
  const Shape& window = op.list("window");
  const Expr fill = identityOf(kReducer, op.inputs[0].dtype);
  return op.program.reduce(op.name, op.result.dims(), kReducer, window,
                           cast(op.result.dtype, underWindow(op, window, op.axes().back(), fill)));
}

constexpr std::array kMatmulAttributes{kNarrowAttribute,    kSplitAttribute, kMixedAttribute,
                                       kRowsApartAttribute, kTiedAttribute,  kStrassenAttribute,
                                       kWidenedAttribute};
constexpr auto kConvAttributes =
    std::to_array<AttributeDef>({{"strides"},
                                 {"dilations"},
                                 {"pads"},
                                 {"groups", AttributeDef::Form::Number},
                                 kNarrowAttribute,
                                 kSplitAttribute,
                                 kWinogradAttribute,
                                 kRowsApartAttribute,
                                 kWidenedAttribute});
constexpr auto kPoolAttributes =
    std::to_array<AttributeDef>({{"strides"}, {"dilations"}, {"pads"}, {"window"}});

constexpr std::array kContractionOps{
    OpDef{"matmul", Fusion::Heavy, 2, inferMatmul, defineMatmul, kMatmulAttributes},
    OpDef{"conv", Fusion::Heavy, 0, inferConv, defineConv, kConvAttributes},
    OpDef{"max_pool", Fusion::Heavy, 1, inferPool<ScalarOp::Max>, definePool<ScalarOp::Max>,
          kPoolAttributes},
    OpDef{"sum_pool", Fusion::Heavy, 1, inferPool<ScalarOp::Add>, definePool<ScalarOp::Add>,
          kPoolAttributes},
};

}  // namespace

std::span<const OpDef> contractionOps() { return kContractionOps; }

}  // namespace hone
