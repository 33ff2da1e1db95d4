#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Value convertGelu(OnnxNode& node) {
  return node.choice("approximate", {"none", "tanh"}) == "none" ? node[0].op("gelu")
                                                                : geluByTanh(node[0]);
}

Value convertCelu(OnnxNode& node) {
  const float alpha = node.real("alpha", 1);
  return node[0].op("relu") + minimum(((node[0] / alpha).op("exp") - 1) * alpha, 0.0);
}

Value convertSelu(OnnxNode& node) {
  return elu(node[0], node.real("alpha", 1.67326319F)) * node.real("gamma", 1.05070102F);
}

Value convertShrink(OnnxNode& node) {
  const Value x = node[0].cast(node[0].dtype() == DType::Float32 ? DType::Float32 : DType::Float64);
  const float bias = node.real("bias", 0);
  const float limit = node.real("lambd", 0.5F);
  return select(less(x, -limit), x + bias, select(less(limit, x), x - bias, 0.0))
      .cast(node[0].dtype());
}

Value convertHardSigmoid(OnnxNode& node) {
  return hardSigmoid(node[0], node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value convertThresholdedRelu(OnnxNode& node) {
  return select(less(node.real("alpha", 1), node[0]), node[0], 0.0);
}

/// Before opset 13, these run over all the axes from `axis` on.
Shape softmaxAxes(OnnxNode& node) {
  const bool singleAxis = node.opset >= 13;
  const int64_t axis = normalizeAxis(node.integer("axis", singleAxis ? -1 : 1), node[0].rank());
  return axisRange(axis, singleAxis ? axis + 1 : node[0].rank());
}

Value convertHardmax(OnnxNode& node) {
  const Shape axes = softmaxAxes(node);
  const Dims shape = node[0].dims();
  const Value rows =
      node[0].reshape({Dims(shape.begin(), shape.begin() + axes[0]).product(), -1,
                       Dims(shape.begin() + axes.back() + 1, shape.end()).product()});
  return equal(argExtremum(rows, 1, true), node.builder.iota(rows.dim(1)).along(1, 3))
      .cast(rows.dtype())
      .reshape(shape);
}

}  // namespace

OnnxConverters onnxActivationConverters() {
  return {
      {"Celu", convertCelu},
      {"Elu", [](OnnxNode& node) { return elu(node[0], node.real("alpha", 1)); }},
      {"Gelu", convertGelu},
      {"HardSigmoid", convertHardSigmoid},
      {"HardSwish", [](OnnxNode& node) { return hardSwish(node[0]); }},
      {"Hardmax", convertHardmax},
      {"LeakyRelu", [](OnnxNode& node) { return leakyRelu(node[0], node.real("alpha", 0.01F)); }},
      {"LogSoftmax", [](OnnxNode& node) { return logSoftmax(node[0], softmaxAxes(node)); }},
      {"Mish", [](OnnxNode& node) { return node[0] * softplus(node[0]).op("tanh"); }},
      {"PRelu", [](OnnxNode& node) { return leakyRelu(node[0], node[1]); }},
      {"Relu", [](OnnxNode& node) { return node[0].op("relu"); }},
      {"Selu", convertSelu},
      {"Shrink", convertShrink},
      {"Sigmoid", [](OnnxNode& node) { return node[0].op("sigmoid"); }},
      {"Softmax", [](OnnxNode& node) { return softmax(node[0], softmaxAxes(node)); }},
      {"Softplus", [](OnnxNode& node) { return softplus(node[0]); }},
      {"Softsign", [](OnnxNode& node) { return node[0] / (node[0].op("abs") + 1); }},
      {"Swish",
       [](OnnxNode& node) { return node[0] * (node[0] * node.real("alpha", 1)).op("sigmoid"); }},
      {"Tanh", [](OnnxNode& node) { return node[0].op("tanh"); }},
      {"ThresholdedRelu", convertThresholdedRelu},
  };
}

}  // namespace hone
