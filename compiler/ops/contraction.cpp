// Matrix products, and sliding windows over channels-last tensors.
#include <array>

#include "compiler/ops/op.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

Shape batchOf(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }

TensorType inferMatmul(const OpTypes& op) {
  const Shape& a = op.shape(0);
  const Shape& b = op.shape(1);
  if (count(a) < 2 || count(b) < 2 || a.back() != b[b.size() - 2] ||
      op.inputs[0].dtype != op.inputs[1].dtype || op.inputs[0].dtype == DType::Bool) {
    fail("cannot multiply {} by {}", print(op.inputs[0]), print(op.inputs[1]));
  }
  Shape shape = broadcastShapes(batchOf(a), batchOf(b));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return {op.inputs[0].dtype, shape};
}

int defineMatmul(const OpCall& op) {
  const int rank = op.result.rank();
  const Var depth{rank, op.shape(0).back()};
  Indices left = op.axes();
  Indices right = left;
  left[rank - 1] = right[rank - 2] = depth;
  return op.program.reduce(op.name, op.result.shape, ScalarOp::Add, {depth.extent},
                           op.broadcastAt(0, left) * op.broadcastAt(1, right));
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
  const int spatial = count(window);
  const Shape& pads = op.list("pads");
  Shape padded = op.shape(0);
  for (int axis = 0; axis < spatial; ++axis) padded[axis + 1] += pads[axis] + pads[spatial + axis];

  Indices source = axesOver(padded);
  Indices position = op.axes();
  Bounds inside;
  for (int axis = 0; axis < spatial; ++axis) {
    source[axis + 1] = source[axis + 1] - pads[axis];
    inside.push_back({source[axis + 1], 0, op.shape(0)[axis + 1]});
    const Index offset = Var{op.result.rank() + axis, window[axis]};
    position[axis + 1] =
        position[axis + 1] * op.list("strides")[axis] + offset * op.list("dilations")[axis];
  }
  position.back() = channel;
  if (padded == op.shape(0)) return op.at(0, position);
  return op.program.at(op.program.compute("pad", padded, guard(inside, op.at(0, source), fill)),
                       position);
}

/// Weights are `[window..., input channels of a group, output channels]`.
TensorType inferConv(const OpTypes& op) {
  const Shape& weights = op.shape(1);
  require(count(weights) > 2 && isFloat(op.inputs[0].dtype) && isFloat(op.inputs[1].dtype),
          "a convolution takes float32 data and weights with at least 3 axes");
  Shape shape = slide(op, batchOf(weights));
  const int64_t groups = op.number("groups");
  const int64_t perGroup = weights[weights.size() - 2];
  require(groups > 0 && weights.back() > 0 && weights.back() % groups == 0 &&
              shape.back() % groups == 0 && shape.back() / groups == perGroup,
          "{} input and {} output channels do not form {} groups of {} input channels",
          shape.back(), weights.back(), groups, perGroup);
  shape.back() = weights.back();
  return {DType::Float32, shape};
}

int defineConv(const OpCall& op) {
  const Shape& weights = op.shape(1);
  const Shape reduction(weights.begin(), weights.end() - 1);
  const Index filter = op.axes().back();
  Indices tap = axesOver(reduction, op.result.rank());
  const Index group = filter / (weights.back() / op.number("groups"));
  const Index channel = group * reduction.back() + tap.back();
  tap.push_back(filter);
  const Expr element = underWindow(op, batchOf(weights), channel, floatLiteral(0));
  return op.program.reduce(op.name, op.result.shape, ScalarOp::Add, reduction,
                           element * op.at(1, tap));
}

TensorType inferPool(const OpTypes& op) {
  require(op.inputs[0].dtype != DType::Bool, "pooling cannot take bool operands");
  return {op.inputs[0].dtype, slide(op, op.list("window"))};
}

template <ScalarOp kReducer>
int definePool(const OpCall& op) {
  const Shape& window = op.list("window");
  const Expr fill = identityOf(kReducer, op.result.dtype);
  return op.program.reduce(op.name, op.result.shape, kReducer, window,
                           underWindow(op, window, op.axes().back(), fill));
}

constexpr std::array kOps{
    OpDef{"matmul", Fusion::Heavy, 2, inferMatmul, defineMatmul},
    OpDef{"conv", Fusion::Heavy, 2, inferConv, defineConv},
    OpDef{"max_pool", Fusion::Heavy, 1, inferPool, definePool<ScalarOp::Max>},
    OpDef{"sum_pool", Fusion::Heavy, 1, inferPool, definePool<ScalarOp::Add>},
};

}  // namespace

std::span<const OpDef> contractionOps() { return kOps; }

}  // namespace hone
