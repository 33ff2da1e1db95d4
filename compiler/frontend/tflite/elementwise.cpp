#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/tflite/complex.h"
#include "compiler/frontend/tflite/nonlinear.h"
#include "compiler/frontend/tflite/shorts.h"

namespace hone {
namespace {

TfliteConversion function(Value (*of)(const Value&)) {
  return [=](const TfliteNode& node) { return of(node[0]); };
}

TfliteConversion pair(std::string_view op) {
  return [=](const TfliteNode& node) { return binary(op, node[0], node[1]); };
}

template <class Options>
TfliteConversion activated(std::string_view op) {
  return [=](const TfliteNode& node) {
    return activate(binary(op, node[0], node[1]), node.options<Options>().activation());
  };
}

float scaleOf(const TfliteNode& node, int position) {
  return node.input(position).quantization.scale();
}

/// The scale that a sum or a difference brings both inputs to, before they gain bits of fraction.
double commonScale(const TfliteNode& node) {
  return 2 * std::max(scaleOf(node, 0), scaleOf(node, 1));
}

Value onCommonScale(const TfliteNode& node, std::string_view op, int fractionBits) {
  const auto term = [&](int position) {
    const Value shifted = centred(node.input(position));
    // The input with the larger scale is only halved, which is exact.
    if (2 * scaleOf(node, position) == commonScale(node))
      return shifted * (1 << (fractionBits - 1));
    return rescale(shifted * (1 << fractionBits), {scaleOf(node, position) / commonScale(node)});
  };
  const Value first = term(0);
  return binary(op, first, term(1));
}

template <class Options>
TfliteConversion quantizedSum(std::string_view op) {
  return [=](const TfliteNode& node) {
    const int fractionBits = node[0].dtype() == DType::Int16 ? 15 : 20;
    const double common = commonScale(node);
    Multiplier toOutput(common / (1 << fractionBits) / node.output().quantization.scale());
    toOutput.saturates = toOutput.shift > 0;
    const QuantizedRange range(node.output(), node.options<Options>().activation());
    Attrs attrs = quantizationAttrs(
        node, range, {scaleOf(node, 0) / common, scaleOf(node, 1) / common, toOutput});
    attrs["fraction_bits"] = {fractionBits};
    return markInt8(node, requantize(onCommonScale(node, op, fractionBits), {toOutput}, range),
                    "qnn." + std::string(op), std::move(attrs));
  };
}

Value quantizedSquaredDifference(const TfliteNode& node) {
  const Value difference = onCommonScale(node, "sub", 7);
  return requantize(
      difference * difference,
      {commonScale(node) * commonScale(node) / 0x1p14 / node.output().quantization.scale()},
      node.output());
}

Value quantizedMul(const TfliteNode& node) {
  const Value first = centred(node.input(0));
  const Multiplier multiplier(scaleOf(node, 0) * scaleOf(node, 1) /
                              node.output().quantization.scale());
  const QuantizedRange range(node.output(), node.options<tfl::Mul>().activation());
  return markInt8(node, requantize(first * centred(node.input(1)), {multiplier}, range), "qnn.mul",
                  quantizationAttrs(node, range, {multiplier}));
}

/// Quantized operands are compared as multiples of 1/256.
TfliteConverter comparison(Value (*compare)(const Value&, const Value&)) {
  const auto real = [](const TfliteNode& node, int position) {
    return rescale(centred(node.input(position)) * 256, {scaleOf(node, position)});
  };
  return {[=](const TfliteNode& node) { return compare(node[0], node[1]); },
          [=](const TfliteNode& node) { return compare(real(node, 0), real(node, 1)); }};
}

Value quantizedAbs(const TfliteNode& node) {
  return requantize(centred(node.input(0)).op("abs"),
                    {scaleOf(node, 0) / node.output().quantization.scale()}, node.output());
}

Value convertQuantize(const TfliteNode& node) {
  const float scale = node.output().quantization.scale();
  if (!isFloat(node[0].dtype()))
    return requantize(centred(node.input(0)), {double{scaleOf(node, 0)} / scale}, node.output());
  return ((node[0] / scale).op("round_away") + node.output().quantization.zero())
      .cast(node.output().dtype);
}

Value convertAddN(const TfliteNode& node) {
  Value sum = node[0];
  for (int i = 1; i < count(node.inputs); ++i) sum = sum + node[i];
  return sum;
}

Value convertFloorDiv(const TfliteNode& node) {
  node.builder.checkDivisor(node[1]);
  const Value quotient = node[0] / node[1];
  if (isFloat(node[0].dtype())) return quotient.op("floor");
  if (node[0].formulas()) return (node[0] - floorRemainder(node[0], node[1])) / node[1];
  const Value rest = binary("rem", node[0], node[1]);
  return select(less(sign(rest) * sign(node[1]), 0.0), quotient - 1, quotient);
}

/// TFLite refuses an integer divisor of zero.
TfliteConversion dividing(const TfliteConversion& conversion) {
  return [=](const TfliteNode& node) {
    if (!isFloat(node[1].dtype())) node.builder.checkDivisor(node[1]);
    return conversion(node);
  };
}

/// TFLite refuses a negative operand of a quantized root.
TfliteConversion ofNoNegatives(const TfliteConversion& conversion) {
  return [=](const TfliteNode& node) {
    node.builder.checkAll(lessEqual(node.input(0).quantization.zero(), node[0]),
                          "it takes the root of a negative number");
    return conversion(node);
  };
}

Value convertPow(const TfliteNode& node) {
  if (!isFloat(node[1].dtype()))
    node.builder.checkAll(lessEqual(0.0, node[1]), "an integer has a negative exponent");
  return power(node[0], node[1]);
}

/// Of a complex number, only the real part counts.
Value convertCast(const TfliteNode& node) {
  const TfliteOperand& to = node.output();
  if (node.input(0).isComplex) return to.isComplex ? node[0] : realPart(node[0]).cast(to.dtype);
  return to.isComplex ? fromReal(node[0].cast(DType::Float32)) : node[0].cast(to.dtype);
}

/// A count beyond the bits of the type is taken as the nearest one within them.
Value convertRightShift(const TfliteNode& node) {
  const int bits = 8 * info(node[0].dtype()).bytes;
  return binary("shift_right", node[0], clamp(node[1], 0.0, bits - 1));
}

/// A vector of conditions chooses whole rows.
Value convertSelect(const TfliteNode& node) {
  const bool byRows = node[0].rank() == 1 && node[1].rank() > 1;
  return select(byRows ? node[0].along(0, node[1].rank()) : node[0], node[1], node[2]);
}

Value convertSquaredDifference(const TfliteNode& node) {
  const Value difference = node[0] - node[1];
  return difference * difference;
}

}  // namespace

TfliteConverters tfliteElementwiseConverters() {
  return {
      {"ABS", {unary("abs"), quantizedAbs}},
      {"ADD", {activated<tfl::Add>("add"), quantizedSum<tfl::Add>("add")}},
      {"ADD_N", {convertAddN}},
      {"BITWISE_XOR", {pair("xor")}},
      {"CAST", forAnyType(convertCast)},
      {"CEIL", {function(ceiling)}},
      {"COS", {unary("cos")}},
      {"DENSIFY", forAnyType([](const TfliteNode& node) { return node[0]; })},
      {"DEQUANTIZE", forAnyType([](const TfliteNode& node) { return node.input(0).real(); })},
      {"DIV", {dividing(activated<tfl::Div>("div"))}},
      {"EQUAL", comparison([](const Value& a, const Value& b) { return equal(a, b); })},
      {"FLOOR", {unary("floor")}},
      {"FLOOR_DIV", {convertFloorDiv}},
      {"FLOOR_MOD",
       {dividing([](const TfliteNode& node) { return floorRemainder(node[0], node[1]); })}},
      {"GREATER", comparison([](const Value& a, const Value& b) { return less(b, a); })},
      {"GREATER_EQUAL", comparison([](const Value& a, const Value& b) { return lessEqual(b, a); })},
      {"LESS", comparison([](const Value& a, const Value& b) { return less(a, b); })},
      {"LESS_EQUAL", comparison([](const Value& a, const Value& b) { return lessEqual(a, b); })},
      {"LOGICAL_AND", {pair("min")}},
      {"LOGICAL_NOT", {function(logicalNot)}},
      {"LOGICAL_OR", {pair("max")}},
      {"MAXIMUM", forAnyType(pair("max"))},
      {"MINIMUM", forAnyType(pair("min"))},
      {"MUL", {activated<tfl::Mul>("mul"), quantizedMul}},
      {"NEG", {function(negate)}},
      {"NOT_EQUAL",
       comparison([](const Value& a, const Value& b) { return logicalNot(equal(a, b)); })},
      {"POW", {convertPow}},
      {"QUANTIZE", forAnyType(convertQuantize)},
      {"RIGHT_SHIFT", {convertRightShift}},
      {"ROUND", {unary("round_even")}},
      {"RSQRT",
       {function([](const Value& x) { return 1 / x.op("sqrt"); }), ofNoNegatives(quantizedRsqrt)}},
      {"SELECT", forAnyType(convertSelect)},
      {"SELECT_V2",
       forAnyType([](const TfliteNode& node) { return select(node[0], node[1], node[2]); })},
      {"SIGN", {function(sign)}},
      {"SIN", {unary("sin")}},
      {"SQRT", {unary("sqrt"), ofNoNegatives(std::bind_front(throughFloats, unary("sqrt")))}},
      {"SQUARE", {function([](const Value& x) { return x * x; })}},
      {"SQUARED_DIFFERENCE", {convertSquaredDifference, quantizedSquaredDifference}},
      {"SUB", {activated<tfl::Sub>("sub"), quantizedSum<tfl::Sub>("sub")}},
  };
}

}  // namespace hone
