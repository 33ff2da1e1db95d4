// What ONNX Runtime's optimizer fuses, taken apart again so that hone's own passes can fuse it.

#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Value fusedActivation(OnnxNode& node, const Value& x, const std::vector<float>& parameters) {
  const std::string name = node.choice(
      "activation", {"", "Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip",
                     "Elu", "Softplus", "Softsign", "ThresholdedRelu", "Selu", "ScaledTanh"});
  const auto parameter = [&](int position) {
    require(position < count(parameters), "activation {} lacks a parameter", name);
    return parameters[position];
  };
  if (name.empty()) return x;
  if (name == "Clip") return clamp(x, parameter(0), parameter(1));
  if (name == "LeakyRelu") return leakyRelu(x, parameter(0));
  if (name == "HardSigmoid") return hardSigmoid(x, parameter(0), parameter(1));
  if (name == "Elu") return elu(x, parameter(0));
  if (name == "Selu") return elu(x, parameter(0)) * parameter(2);
  if (name == "ThresholdedRelu") return select(less(parameter(0), x), x, 0.0);
  if (name == "ScaledTanh") return (x * parameter(1)).op("tanh") * parameter(0);
  return node.convertAs(name, {x});
}

Value convertFusedConv(OnnxNode& node) {
  const Value y = node.convertAs("Conv", {node[0], node[1], node.optional(2)});
  const auto parameters = node.attribute<std::vector<float>>("activation_params");
  return fusedActivation(node, node.has(3) ? y + node[3] : y,
                         parameters.value_or(std::vector<float>()));
}

Value convertFusedGemm(OnnxNode& node) {
  return fusedActivation(node, node.convertAs("Gemm", node.inputs),
                         {node.real("activation_alpha", 0), node.real("activation_beta", 0),
                          node.real("activation_gamma", 0)});
}

Value convertFusedMatMul(OnnxNode& node) {
  const auto operand = [&](int position, const std::string& letter) {
    const Value x =
        node.flag("transBatch" + letter) ? node[position].moveAxis(0, -2) : node[position];
    return node.flag("trans" + letter) && x.rank() > 1 ? x.moveAxis(-1, -2) : x;
  };
  const Value y = node.convertAs("MatMul", {operand(0, "A"), operand(1, "B")});
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? y : y * alpha;
}

Value plusInput(const OnnxNode& node, const Value& x, int position) {
  return node.has(position) ? x + node[position] : x;
}

float fusedEpsilon(OnnxNode& node) { return node.real("epsilon", 1e-12F); }

Value normalizeRows(OnnxNode& node, const Value& x, const Value& gain, const Value& shift) {
  return x.op("layer_norm", {gain, shift ? shift : x.like(0), x.like(fusedEpsilon(node))},
              {{"axes", {x.rank() - 1}}});
}

Value inverseRootOfSquares(const Value& x, const Shape& axes, float epsilon) {
  return 1 / ((x * x).reduce("reduce_mean", axes) + epsilon).op("sqrt");
}

Values convertSkipLayerNorm(OnnxNode& node) {
  const Value sum = plusInput(node, node[0], 4) + node[1];
  const Value mean = sum.reduce("reduce_mean", {-1});
  return {normalizeRows(node, sum, node[2], node.optional(3)), mean,
          inverseRootOfSquares(sum - mean, {-1}, fusedEpsilon(node)), sum};
}

Values convertSkipRmsNorm(OnnxNode& node) {
  const Value sum = plusInput(node, node[0], 3) + node[1];
  const Value scale = inverseRootOfSquares(sum, {-1}, fusedEpsilon(node));
  return {sum * scale * node[2], scale.like(0).broadcast(scale.dims()), scale, sum};
}

Values convertSimplifiedLayerNorm(OnnxNode& node) {
  const Shape axes =
      axisRange(normalizeAxis(node.integer("axis", -1), node[0].rank()), node[0].rank());
  return {node.convertAs("RMSNormalization", {node[0], node[1]}),
          inverseRootOfSquares(node[0], axes, node.real("epsilon", 1e-5F))};
}

/// `table` gives the embeddings and the norm's parameters, by their position among the inputs.
Values embed(OnnxNode& node, const std::function<Value(int)>& table, const Value& givenPositions) {
  enum : uint8_t { kWords = 2, kPositions, kSegments, kGain, kShift, kMask };
  node.ignore("mask_index_type");
  Builder& builder = node.builder;
  const auto lookUp = [&](int position, const Value& indices) {
    builder.checkIndices(indices, {node[position].dim(0)}, Negatives::Refused);
    return table(position).gather(0, indices);
  };
  Value sum = lookUp(kWords, node[0]);
  sum = sum + (givenPositions ? lookUp(kPositions, givenPositions)
                              : table(kPositions).slice(0, 0, node[0].dim(1)));
  if (node.has(1)) sum = sum + lookUp(kSegments, node[1]);
  const Value lengths =
      node.has(kMask) ? equal(node[kMask], 1).cast(DType::Int32).reduce("reduce_sum", {1}, false)
                      : builder.scalar(DType::Int32, 0).broadcast({node[0].dim(0)});
  return {normalizeRows(node, sum, table(kGain), table(kShift)), lengths, sum};
}

Values convertEmbedLayerNorm(OnnxNode& node) {
  constexpr int kGivenPositions = 8;
  return embed(node, [&](int position) { return node[position]; }, node.optional(kGivenPositions));
}

Values convertQuantizedEmbedLayerNorm(OnnxNode& node) {
  constexpr int kToScale = 6;
  constexpr int kToZero = 11;
  const auto table = [&](int position) {
    return node[position].op("dequantize", {node[position + kToScale].reshape({}),
                                            node[position + kToZero].reshape({})});
  };
  return embed(node, table, {});
}

/// An operator of the default domain that this one had before it.
OnnxConverter sameAs(std::string_view type) {
  return [=](OnnxNode& node) { return node.convertAllAs(type, node.inputs); };
}

}  // namespace

OnnxConverters onnxFusedConverters() {
  return {
      {"SimplifiedLayerNormalization", convertSimplifiedLayerNorm},
      {"com.microsoft.BiasAdd", [](OnnxNode& node) { return node[0] + node[1] + node[2]; }},
      {"com.microsoft.BiasGelu", [](OnnxNode& node) { return (node[0] + node[1]).op("gelu"); }},
      {"com.microsoft.EmbedLayerNormalization", convertEmbedLayerNorm},
      {"com.microsoft.ExpandDims",
       [](OnnxNode& node) { return node[0].unsqueeze(node.constantInteger(1)); }},
      {"com.microsoft.FastGelu",
       [](OnnxNode& node) { return geluByTanh(plusInput(node, node[0], 1)); }},
      {"com.microsoft.FusedConv", convertFusedConv},
      {"com.microsoft.FusedGemm", convertFusedGemm},
      {"com.microsoft.FusedMatMul", convertFusedMatMul},
      {"com.microsoft.GatherND", sameAs("GatherND")},
      {"com.microsoft.Gelu", [](OnnxNode& node) { return node[0].op("gelu"); }},
      {"com.microsoft.GridSample", sameAs("GridSample")},
      {"com.microsoft.NhwcMaxPool",
       [](OnnxNode& node) {
         return node.convertAs("MaxPool", {node[0].moveAxis(-1, 1)}).moveAxis(1, -1);
       }},
      {"com.microsoft.QEmbedLayerNormalization", convertQuantizedEmbedLayerNorm},
      {"com.microsoft.QuickGelu",
       [](OnnxNode& node) {
         return node[0] * (node[0] * node.real("alpha", 1.702F)).op("sigmoid");
       }},
      {"com.microsoft.SkipLayerNormalization", convertSkipLayerNorm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", convertSkipRmsNorm},
      {"com.microsoft.TransposeMatMul", convertFusedMatMul},
      {"com.microsoft.Trilu", sameAs("Trilu")},
  };
}

}  // namespace hone
