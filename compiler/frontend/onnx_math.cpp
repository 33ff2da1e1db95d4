// ONNX's elementwise operators and reductions.
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/frontend/onnx_node.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

NodeId unary(OnnxNode& node, std::string_view op) { return node.op(op, {node.input(0)}); }

NodeId binary(OnnxNode& node, std::string_view op) {
  return node.op(op, {node.input(0), node.input(1)});
}

NodeId reversed(OnnxNode& node, std::string_view op) {
  return node.op(op, {node.input(1), node.input(0)});
}

/// Core min and max drop a NaN in their second operand; ONNX's keep it.
NodeId extremum(OnnxNode& node, std::string_view op) {
  NodeId result = node.input(0);
  for (int i = 1; i < node.inputCount(); ++i) {
    const NodeId next = node.input(i);
    result = node.op(op, {result, next});
    if (isFloat(node.dtype(0))) {
      result = node.op("select", {node.op("equal", {next, next}), result, next});
    }
  }
  return result;
}

NodeId convertClip(OnnxNode& node) {
  NodeId result = node.input(0);
  const auto limit = [&](std::string_view op, const std::string& attribute, int position) {
    if (node.opset >= 11) {
      if (node.has(position)) {
        result = node.op(op, {result, reshape(node.graph, node.input(position), {})});
      }
    } else if (const auto value = node.attribute<float>(attribute)) {
      result = node.op(op, {result, scalar(node.graph, *value)});
    }
  };
  limit("max", "min", 1);
  limit("min", "max", 2);
  return result;
}

NodeId convertGelu(OnnxNode& node) {
  const std::string form = node.attribute<std::string>("approximate").value_or("none");
  if (form == "none") return unary(node, "gelu");
  require(form == "tanh", "approximate={} is not supported", quote(form));
  // 0.5 * (1 + tanh(y)) is sigmoid(2 * y).
  const NodeId x = node.input(0);
  const auto times = [&](NodeId a, NodeId b) { return node.op("mul", {a, b}); };
  const float linear = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
  const NodeId square = times(times(x, x), scalar(node.graph, linear * 0.044715F));
  const NodeId argument = times(node.op("add", {square, scalar(node.graph, linear)}), x);
  return times(x, node.op("sigmoid", {argument}));
}

NodeId hardSigmoid(OnnxNode& node, float slope, float offset) {
  const auto with = [&](std::string_view op, NodeId value, float number) {
    return node.op(op, {value, scalar(node.graph, number)});
  };
  return with("min", with("max", with("add", with("mul", node.input(0), slope), offset), 0), 1);
}

NodeId convertHardSigmoid(OnnxNode& node) {
  return hardSigmoid(node, node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

NodeId convertHardSwish(OnnxNode& node) {
  return node.op("mul", {node.input(0), hardSigmoid(node, 1.0F / 6, 0.5F)});
}

NodeId convertPow(OnnxNode& node) {
  constexpr const char* kSupported =
      "only a float to the constant power 0.5, 1, 2, 3 or 4 is supported";
  require(isFloat(node.dtype(0)) && node.isConstant(1) && elementCount(node.shape(1)) == 1,
          kSupported);
  const double exponent = node.constant(1).real(0);
  require(contains(std::array{0.5, 1.0, 2.0, 3.0, 4.0}, exponent), kSupported);
  const NodeId base =
      reshape(node.graph, node.input(0), broadcastShapes(node.shape(0), node.shape(1)));
  if (exponent == 0.5) return node.op("sqrt", {base});
  NodeId power = base;
  for (int factors = 1; factors < exponent; ++factors) power = node.op("mul", {power, base});
  return power;
}

NodeId convertCast(OnnxNode& node) {
  node.ignore("saturate");  // Only for 8-bit floats, as is round_mode.
  node.ignore("round_mode");
  const DType to = onnxDType(node.required<int64_t>("to"));
  if (to == node.dtype(0)) return node.input(0);
  return node.op("cast", {node.input(0)}, {{"to", {static_cast<int64_t>(to)}}});
}

NodeId convertNot(OnnxNode& node) {
  return node.op("equal", {node.input(0), scalarOfType(node.graph, DType::Bool, 0)});
}

NodeId convertNeg(OnnxNode& node) {
  return node.op("mul", {node.input(0), scalarOfType(node.graph, node.dtype(0), -1)});
}

NodeId convertWhere(OnnxNode& node) {
  return node.op("select", {node.input(0), node.input(1), node.input(2)});
}

NodeId reduction(OnnxNode& node, std::string_view op, int64_t axesAreInputSince) {
  const bool keepAxes = node.integer("keepdims", 1) != 0;
  const bool emptyMeansNone = node.integer("noop_with_empty_axes", 0) != 0;
  Shape axes = node.listOperand("axes", 1, axesAreInputSince).value_or(Shape());
  if (axes.empty() && !emptyMeansNone) axes = axisRange(0, node.rank(0));
  if (axes.empty()) return node.input(0);
  axes = normalizeAxes(axes, node.rank(0));
  const NodeId result = node.op(op, {node.input(0)}, {{"axes", axes}});
  if (keepAxes) return result;
  Shape shape;
  for (int axis = 0; axis < node.rank(0); ++axis) {
    if (!contains(axes, axis)) shape.push_back(node.shape(0)[axis]);
  }
  return reshape(node.graph, result, shape);
}

constexpr auto kConverters = std::to_array<OnnxConverter>({
    {"Add", [](OnnxNode& node) { return binary(node, "add"); }},
    {"Sub", [](OnnxNode& node) { return binary(node, "sub"); }},
    {"Mul", [](OnnxNode& node) { return binary(node, "mul"); }},
    {"Div", [](OnnxNode& node) { return binary(node, "div"); }},
    {"And", [](OnnxNode& node) { return binary(node, "min"); }},
    {"Or", [](OnnxNode& node) { return binary(node, "max"); }},
    {"Equal", [](OnnxNode& node) { return binary(node, "equal"); }},
    {"Less", [](OnnxNode& node) { return binary(node, "less"); }},
    {"LessOrEqual", [](OnnxNode& node) { return binary(node, "less_equal"); }},
    {"Greater", [](OnnxNode& node) { return reversed(node, "less"); }},
    {"GreaterOrEqual", [](OnnxNode& node) { return reversed(node, "less_equal"); }},
    {"Min", [](OnnxNode& node) { return extremum(node, "min"); }},
    {"Max", [](OnnxNode& node) { return extremum(node, "max"); }},
    {"Relu", [](OnnxNode& node) { return unary(node, "relu"); }},
    {"Sqrt", [](OnnxNode& node) { return unary(node, "sqrt"); }},
    {"Exp", [](OnnxNode& node) { return unary(node, "exp"); }},
    {"Erf", [](OnnxNode& node) { return unary(node, "erf"); }},
    {"Tanh", [](OnnxNode& node) { return unary(node, "tanh"); }},
    {"Sigmoid", [](OnnxNode& node) { return unary(node, "sigmoid"); }},
    {"ReduceSum", [](OnnxNode& node) { return reduction(node, "reduce_sum", 13); }},
    {"ReduceMean", [](OnnxNode& node) { return reduction(node, "reduce_mean", 18); }},
    {"ReduceMin", [](OnnxNode& node) { return reduction(node, "reduce_min", 18); }},
    {"ReduceMax", [](OnnxNode& node) { return reduction(node, "reduce_max", 18); }},
    {"Cast", convertCast},
    {"Clip", convertClip},
    {"Gelu", convertGelu},
    {"HardSigmoid", convertHardSigmoid},
    {"HardSwish", convertHardSwish},
    {"Neg", convertNeg},
    {"Not", convertNot},
    {"Pow", convertPow},
    {"Where", convertWhere},
});

}  // namespace

std::span<const OnnxConverter> onnxMathConverters() { return kConverters; }

}  // namespace hone
