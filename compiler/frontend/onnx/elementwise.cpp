#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

OnnxConverter unary(std::string_view op) {
  return [=](OnnxNode& node) { return node[0].op(op); };
}

OnnxConverter pair(std::string_view op, bool swapped = false) {
  return [=](OnnxNode& node) { return binary(op, node[swapped ? 1 : 0], node[swapped ? 0 : 1]); };
}

OnnxConverter function(Value (*of)(const Value&)) {
  return [=](OnnxNode& node) { return of(node[0]); };
}

Value combineAll(OnnxNode& node, std::string_view op) {
  Value result = node[0];
  for (int i = 1; i < count(node.inputs); ++i)
    result = op == "add" ? result + node[i] : extremum(op, result, node[i]);
  return result;
}

OnnxConverter variadic(std::string_view op) {
  return [=](OnnxNode& node) { return combineAll(node, op); };
}

/// The identity on integers.
OnnxConverter rounding(Value (*of)(const Value&)) {
  return [=](OnnxNode& node) { return isFloat(node[0].dtype()) ? of(node[0]) : node[0]; };
}

/// Before opset 11, the limits are attributes, and default to the largest finite floats.
Value convertOldClip(OnnxNode& node) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const auto low = node.attribute<float>("min");
  const auto high = node.attribute<float>("max");
  return clamp(node[0], low.value_or(-kLargest), high.value_or(kLargest));
}

Value convertClip(OnnxNode& node) {
  if (node.opset < 11) return convertOldClip(node);
  Value result = node[0];
  if (node.has(1)) result = maximum(result, node[1].reshape({}));
  if (node.has(2)) result = minimum(result, node[2].reshape({}));
  return result;
}

Value castTo(OnnxNode& node, DType to) {
  node.ignore("saturate");  // Only for 8-bit floats, as is round_mode.
  node.ignore("round_mode");
  node.isHalf = false;
  if (to == node.declaredType(0)) return node[0];
  // The widened value still stands for a float16, so this one needs a node of its own.
  return to == node[0].dtype() ? node[0].op("copy") : node[0].cast(to);
}

Value convertBitCast(OnnxNode& node) {
  const DType to = onnxDType(node.required<int64_t>("to"));
  const bool isBool = to == DType::Bool;
  const Value bits = node[0].cast(node.declaredType(0));
  return bits.op("bitcast", {}, {{"to", {static_cast<int64_t>(isBool ? DType::UInt8 : to)}}})
      .cast(to);
}

Value convertIsInf(OnnxNode& node) {
  const Value x = node[0];
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  if (!negative && !positive) return less(x, x);
  return equal(negative && positive ? x.op("abs") : x, positive ? HUGE_VAL : -HUGE_VAL);
}

Value divisorOf(const OnnxNode& node) {
  if (!isFloat(node[1].dtype())) node.builder.checkDivisor(node[1]);
  return node[1];
}

Value convertMod(OnnxNode& node) {
  const Value divisor = divisorOf(node);
  return node.flag("fmod") ? binary("rem", node[0], divisor) : floorRemainder(node[0], divisor);
}

Value convertBitShift(OnnxNode& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return binary(left ? "shift_left" : "shift_right", node[0], node[1]);
}

Values convertDropout(OnnxNode& node) {
  node.ignore("seed");
  node.ignore("ratio");
  const auto isZero = [&](int position) {
    return node.has(position) && node[position].isKnown() &&
           node[position].reshape({}).tensor().real(0) == 0;
  };
  require(!node.has(2) || isZero(2) || isZero(1), ErrorKind::Unsupported,
          "training mode is not supported; export in eval mode");
  return {node[0], node.builder.scalar(node.opset >= 10 ? DType::Bool : node[0].dtype(), 1)
                       .broadcast(node[0].dims())};
}

}  // namespace

OnnxConverters onnxElementwiseConverters() {
  return {
      {"Abs", unary("abs")},
      {"Acos", unary("acos")},
      {"Acosh", unary("acosh")},
      {"Add", pair("add")},
      {"And", pair("min")},
      {"Asin", unary("asin")},
      {"Asinh", unary("asinh")},
      {"Atan", unary("atan")},
      {"Atanh", unary("atanh")},
      {"BitCast", convertBitCast},
      {"BitShift", convertBitShift},
      {"BitwiseAnd", pair("and")},
      {"BitwiseNot", function([](const Value& x) { return binary("xor", x, -1); })},
      {"BitwiseOr", pair("or")},
      {"BitwiseXor", pair("xor")},
      {"Cast",
       [](OnnxNode& node) { return castTo(node, onnxDType(node.required<int64_t>("to"))); }},
      {"CastLike", [](OnnxNode& node) { return castTo(node, node.declaredType(1)); }},
      {"Ceil", rounding(ceiling)},
      {"Clip", convertClip},
      {"Cos", unary("cos")},
      {"Cosh", unary("cosh")},
      {"Div", [](OnnxNode& node) { return node[0] / divisorOf(node); }},
      {"Dropout", convertDropout},
      {"Equal", pair("equal")},
      {"Erf", unary("erf")},
      {"Exp", unary("exp")},
      {"Floor", rounding([](const Value& x) { return x.op("floor"); })},
      {"Greater", pair("less", true)},
      {"GreaterOrEqual", pair("less_equal", true)},
      {"IsInf", convertIsInf},
      {"IsNaN", function(isNan)},
      {"Less", pair("less")},
      {"LessOrEqual", pair("less_equal")},
      {"Log", unary("log")},
      {"Max", variadic("max")},
      {"Mean", [](OnnxNode& node) { return combineAll(node, "add") / count(node.inputs); }},
      {"Min", variadic("min")},
      {"Mod", convertMod},
      {"Mul", pair("mul")},
      {"Neg", function(negate)},
      {"Not", function(logicalNot)},
      {"Or", pair("max")},
      {"Pow", [](OnnxNode& node) { return power(node[0], node[1]); }},
      {"Reciprocal", function([](const Value& x) { return 1 / x; })},
      {"Round", rounding([](const Value& x) { return x.op("round_even"); })},
      {"Sign", function(sign)},
      {"Sin", unary("sin")},
      {"Sinh", unary("sinh")},
      {"Sqrt", unary("sqrt")},
      {"Sub", pair("sub")},
      {"Sum", variadic("add")},
      {"Tan", unary("tan")},
      {"Where", [](OnnxNode& node) { return select(node[0], node[1], node[2]); }},
      {"Xor", [](OnnxNode& node) { return logicalNot(equal(node[0], node[1])); }},
  };
}

}  // namespace hone
