// Matrix products, and sliding windows over channels-last tensors.
#include <array>

#include "compiler/ops/narrow_product.h"
#include "compiler/ops/op.h"
#include "compiler/ops/window.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

Shape batchOf(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }

/// Narrow integers are multiplied and summed as int32.
DType sumType(DType dtype) {
  requireArithmetic(dtype);
  return isNarrowInteger(dtype) ? DType::Int32 : dtype;
}

DType productType(const OpTypes& op) {
  const DType dtype = sumType(op.inputs[0].dtype);
  require(dtype == sumType(op.inputs[1].dtype), "cannot multiply {} by {}", print(op.inputs[0]),
          print(op.inputs[1]));
  return dtype;
}

Expr product(const OpCall& op, const Expr& a, const Expr& b) {
  return cast(op.result.dtype, a) * cast(op.result.dtype, b);
}

TensorType inferMatmul(const OpTypes& op) {
  const Shape& a = op.shape(0);
  const Shape& b = op.shape(1);
  if (count(a) < 2 || count(b) < 2 || a.back() != b[b.size() - 2]) {
    fail("cannot multiply {} by {}", print(op.inputs[0]), print(op.inputs[1]));
  }
  Shape shape = broadcastShapes(batchOf(a), batchOf(b));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  checkNarrowProduct(op, a.back());
  return {productType(op), shape};
}

int defineMatmul(const OpCall& op) {
  if (op.has(kNarrowAttribute.name)) return defineNarrowMatmul(op);
  const int rank = op.result.rank();
  const Var depth{rank, op.shape(0).back()};
  Indices left = op.axes();
  Indices right = left;
  left[rank - 1] = right[rank - 2] = depth;
  return op.program.reduce(op.name, op.result.shape, ScalarOp::Add, {depth.extent},
                           product(op, op.broadcastAt(0, left), op.broadcastAt(1, right)));
}

/// The shape `[batch, spatial..., channels]` after sliding `window` over operand 0.
Shape slide(const OpTypes& op, const Shape& window) {
  const int spatial = count(window);
  const Shape& pads = op.list("pads");
  Shape shape = op.shape(0);
  require(spatial > 0 && count(shape) == spatial + 2 && count(op.list("strides")) == spatial &&
              count(op.list("dilations")) == spatial && count(pads) == 2 * spatial,
          "the input, window, strides, dilations and pads disagree on the number of axes");
  constexpr int64_t kLimit = 1 << 30;
  const auto within = [](int64_t value, int64_t least) { return value >= least && value < kLimit; };
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t stride = op.list("strides")[axis];
    const int64_t dilation = op.list("dilations")[axis];
    require(within(stride, 1) && within(dilation, 1) && within(window[axis], 1) &&
                within(pads[axis], 0) && within(pads[spatial + axis], 0),
            "window sizes, strides and dilations must be positive, and pads not negative");
    const int64_t padded = shape[axis + 1] + pads[axis] + pads[spatial + axis];
    const int64_t span = (window[axis] - 1) * dilation + 1;
    require(span <= padded, "a window of {} does not fit an input of {}", span, padded);
    shape[axis + 1] = (padded - span) / stride + 1;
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
  Shape shape = slide(op, batchOf(weights));
  const int64_t groups = op.number("groups");
  const int64_t perGroup = weights[weights.size() - 2];
  require(groups > 0 && weights.back() > 0 && weights.back() % groups == 0 &&
              shape.back() % groups == 0 && shape.back() / groups == perGroup,
          "{} input and {} output channels do not form {} groups of {} input channels",
          shape.back(), weights.back(), groups, perGroup);
  shape.back() = weights.back();
  checkNarrowProduct(op, elementCount(weights) / weights.back());
  return {productType(op), shape};
}

int defineConv(const OpCall& op) {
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
  return op.program.reduce(op.name, op.result.shape, ScalarOp::Add, reduction,
                           product(op, element, op.at(1, tap)));
}

template <ScalarOp kReducer>
TensorType inferPool(const OpTypes& op) {
  const DType sum = sumType(op.inputs[0].dtype);
  checkShape(op.list("window"));
  return {kReducer == ScalarOp::Add ? sum : op.inputs[0].dtype, slide(op, op.list("window"))};
}

template <ScalarOp kReducer>
int definePool(const OpCall& op) {
  const Shape& window = op.list("window");
  const Expr fill = identityOf(kReducer, op.inputs[0].dtype);
  return op.program.reduce(op.name, op.result.shape, kReducer, window,
                           cast(op.result.dtype, underWindow(op, window, op.axes().back(), fill)));
}

constexpr std::array kMatmulAttributes{kNarrowAttribute, kMixedAttribute};
constexpr auto kConvAttributes =
    std::to_array<AttributeDef>({{"strides"},
                                 {"dilations"},
                                 {"pads"},
                                 {"groups", AttributeDef::Form::Number},
                                 kNarrowAttribute,
                                 kWinogradAttribute});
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
