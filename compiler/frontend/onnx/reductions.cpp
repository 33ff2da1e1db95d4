#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

using Formula = std::function<Value(const Value& x, const Shape& axes)>;

/// `formula` keeps the axes that it reduces.
OnnxConverter reduction(const Formula& formula, int64_t axesAreInputSince = 18) {
  return [=](OnnxNode& node) {
    const bool keepAxes = node.flag("keepdims", true);
    const bool emptyMeansNone = node.flag("noop_with_empty_axes");
    Shape axes = node.listOperand("axes", 1, axesAreInputSince).value_or(Shape());
    if (axes.empty() && !emptyMeansNone) axes = axisRange(0, node[0].rank());
    axes = normalizeAxes(axes, node[0].rank());
    Value result = formula(node[0], axes);
    for (auto axis = axes.rbegin(); !keepAxes && axis != axes.rend(); ++axis)
      result = result.squeeze(*axis);
    return result;
  };
}

Formula plain(std::string_view op) {
  return [=](const Value& x, const Shape& axes) { return reduceAnyType(x, op, axes, true); };
}

/// Integers go through float64, and back.
Formula inFloats(Value (*formula)(const Value&, const Shape&)) {
  return [=](const Value& x, const Shape& axes) {
    return formula(isFloat(x.dtype()) ? x : x.cast(DType::Float64), axes).cast(x.dtype());
  };
}

Value sumOfMagnitudes(const Value& x, const Shape& axes) {
  return x.op("abs").reduce("reduce_sum", axes);
}
Value sumOfSquares(const Value& x, const Shape& axes) { return (x * x).reduce("reduce_sum", axes); }
Value length(const Value& x, const Shape& axes) { return sumOfSquares(x, axes).op("sqrt"); }
Value logSum(const Value& x, const Shape& axes) { return x.reduce("reduce_sum", axes).op("log"); }

Value logSumExp(const Value& x, const Shape& axes) {
  const Value peak = x.reduce("reduce_max", axes);
  const Value shift = select(less(peak.op("abs"), HUGE_VAL), peak, 0.0);
  return logSum((x - shift).op("exp"), axes) + shift;
}

OnnxConverter argument(bool largest) {
  return [=](OnnxNode& node) {
    const int64_t axis = node.integer("axis", 0);
    const Value position = argExtremum(node[0], axis, largest, node.flag("select_last_index"));
    return node.flag("keepdims", true) ? position : position.squeeze(axis);
  };
}

OnnxConverter running(std::string_view op) {
  return [=](OnnxNode& node) {
    return cumulative(node[0], op, node.constantInteger(1), node.flag("exclusive"),
                      node.flag("reverse"));
  };
}

Values convertTopK(OnnxNode& node) {
  node.ignore("sorted");  // Without it, any order will do.
  const int64_t axis = node.integer("axis", -1);
  const Dim k = node.opset >= 10 ? extentOf(node[1], node[0].dim(axis).capacity())
                                 : node.required<int64_t>("k");
  return topK(node[0], axis, k, node.flag("largest", true));
}

Value likelihoodLoss(OnnxNode& node, const Value& logarithms) {
  const Value labels = node[1].cast(DType::Int64);
  Value weights =
      node.has(2) ? node[2].gather(0, labels) : logarithms.like(1).broadcast(labels.dims());
  Value losses =
      negate(logarithms.op("gather_elements", {labels.unsqueeze(1)}, {{"axis", {1}}}).squeeze(1)) *
      weights;
  Value counted = labels;
  if (const auto ignored = node.attribute<int64_t>("ignore_index")) {
    const Value skips = equal(labels, node.builder.integers({*ignored}));
    losses = select(skips, 0.0, losses);
    weights = select(skips, 0.0, weights);
    counted = select(skips, 0.0, labels);
  }
  node.builder.checkIndices(counted, {logarithms.extent(1)}, Negatives::Refused);
  const std::string mode = node.choice("reduction", {"mean", "sum", "none"});
  if (mode == "none") return losses;
  const Shape all = axisRange(0, labels.rank());
  const Value total = losses.reduce("reduce_sum", all, false);
  return mode == "sum" ? total : total / weights.reduce("reduce_sum", all, false);
}

Values convertCrossEntropy(OnnxNode& node) {
  const Value logarithms = logSoftmax(node[0], {1});
  return {likelihoodLoss(node, logarithms), logarithms};
}

}  // namespace

OnnxConverters onnxReductionConverters() {
  return {
      {"ArgMax", argument(true)},
      {"ArgMin", argument(false)},
      {"CumProd", running("mul")},
      {"CumSum", running("add")},
      {"NegativeLogLikelihoodLoss", [](OnnxNode& node) { return likelihoodLoss(node, node[0]); }},
      {"ReduceL1", reduction(sumOfMagnitudes)},
      {"ReduceL2", reduction(inFloats(length))},
      {"ReduceLogSum", reduction(inFloats(logSum))},
      {"ReduceLogSumExp", reduction(inFloats(logSumExp))},
      {"ReduceMax", reduction(plain("reduce_max"))},
      {"ReduceMean", reduction(plain("reduce_mean"))},
      {"ReduceMin", reduction(plain("reduce_min"))},
      {"ReduceProd", reduction(plain("reduce_prod"))},
      {"ReduceSum", reduction(plain("reduce_sum"), 13)},
      {"ReduceSumSquare", reduction(sumOfSquares)},
      {"SoftmaxCrossEntropyLoss", convertCrossEntropy},
      {"TopK", convertTopK},
  };
}

}  // namespace hone
