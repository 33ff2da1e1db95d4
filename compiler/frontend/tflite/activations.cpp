#include <numbers>

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/tflite/fixed_point.h"
#include "compiler/frontend/tflite/nonlinear.h"
#include "compiler/frontend/tflite/short_tables.h"

namespace hone {
namespace {

Value byFloatFunction(const TfliteNode& node, const std::function<float(float)>& function) {
  if (node[0].dtype() == DType::Int16) return tabulateShorts(node, function);
  const float scale = node.input(0).quantization.scale();
  const float inverse = 1 / node.output().quantization.scale();
  return tabulate(node.input(0), node.output(), [&](int32_t value) {
    return std::round(function(scale * static_cast<float>(value)) * inverse);
  });
}

TfliteConversion table(float (*function)(float)) {
  return [=](const TfliteNode& node) { return byFloatFunction(node, function); };
}

float scaleRatio(const TfliteNode& node, float factor = 1) {
  return node.input(0).quantization.scale() * factor / node.output().quantization.scale();
}

TfliteConverter rectifier(float low, float high) {
  return {[=](const TfliteNode& node) {
            return std::isinf(high) ? node[0].op("relu") : clamp(node[0], low, high);
          },
          [=](const TfliteNode& node) {
            return requantize(centred(node.input(0)), {scaleRatio(node)},
                              {node.output(), low, high});
          }};
}

/// `negative` stands for the result where the input is negative, in units of `factor` inputs.
Value leaky(const TfliteNode& node, const Value& negative, float factor) {
  const Value x = centred(node.input(0));
  const QuantizedRange range(node.output());
  const Value below =
      rescale(negative, {scaleRatio(node, std::abs(factor))}) * (factor < 0 ? -1 : 1);
  return range.clampAndNarrow(select(less(x, 0.0), below, rescale(x, {scaleRatio(node)})) +
                              range.zero);
}

Value quantizedLeakyRelu(const TfliteNode& node) {
  return leaky(node, centred(node.input(0)), node.options<tfl::LeakyRelu>().alpha());
}

Value quantizedPrelu(const TfliteNode& node) {
  const Value x = centred(node.input(0));
  return leaky(node, x * centred(node.input(1)), node.input(1).quantization.scale());
}

Value convertGelu(const TfliteNode& node) {
  return node.options<tfl::Gelu>().approximate() ? geluByTanh(node[0]) : node[0].op("gelu");
}

Value quantizedGelu(const TfliteNode& node) {
  using std::numbers::pi_v;
  const bool approximate = node.options<tfl::Gelu>().approximate();
  return byFloatFunction(node, [&](float x) {
    return 0.5F * x *
           (approximate ? 1 + std::tanh(std::sqrt(2 / pi_v<float>) * (x + 0.044715F * x * x * x))
                        : std::erfc(x * (-std::numbers::sqrt2_v<float> / 2)));
  });
}

Value quantizedLog(const TfliteNode& node) {
  const float least = node.output().quantization.scale() * INT16_MIN;
  return byFloatFunction(node, [&](float x) {
    return x <= 0 && node[0].dtype() == DType::Int16 ? least : std::log(x);
  });
}

Value convertSoftmax(const TfliteNode& node) {
  const float beta = node.options<tfl::Softmax>().beta();
  return softmax(beta == 1 ? node[0] : node[0] * beta, {-1});
}

}  // namespace

TfliteConverters tfliteActivationConverters() {
  return {
      {"ELU", {[](const TfliteNode& node) { return elu(node[0], 1); }, table([](float x) {
                 return x < 0 ? std::expm1(x) : x;
               })}},
      {"EXP", {unary("exp"), table(::expf)}},
      {"GELU", {convertGelu, quantizedGelu}},
      {"HARD_SWISH",
       {[](const TfliteNode& node) { return hardSwish(node[0]); }, quantizedHardSwish}},
      {"LEAKY_RELU",
       {[](const TfliteNode& node) {
          return leakyRelu(node[0], node.options<tfl::LeakyRelu>().alpha());
        },
        quantizedLeakyRelu}},
      {"LOG", {unary("log"), quantizedLog}},
      {"LOGISTIC", {unary("sigmoid"), table([](float x) { return 1 / (1 + std::exp(-x)); })}},
      {"LOG_SOFTMAX", {[](const TfliteNode& node) { return logSoftmax(node[0], {-1}); }}},
      {"PRELU",
       {[](const TfliteNode& node) { return leakyRelu(node[0], node[1]); }, quantizedPrelu}},
      {"RELU", rectifier(0, HUGE_VALF)},
      {"RELU6", rectifier(0, 6)},
      {"RELU_0_TO_1", rectifier(0, 1)},
      {"RELU_N1_TO_1", rectifier(-1, 1)},
      {"SOFTMAX", {convertSoftmax, quantizedSoftmax}},
      {"TANH", {unary("tanh"), table(::tanhf)}},
  };
}

}  // namespace hone
