#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

float epsilonOf(OnnxNode& node) { return node.real("epsilon", 1e-5F); }

/// The type in which the statistics are taken: at least as wide as the input's and as the stash.
DType workingType(OnnxNode& node) {
  const DType stash = onnxDType(node.integer("stash_type", 1));
  return stash == DType::Float64 ? stash : node[0].dtype();
}

Shape trailingAxes(OnnxNode& node) {
  return axisRange(normalizeAxis(node.integer("axis", -1), node[0].rank()), node[0].rank());
}

Value perChannel(const Value& values, const Value& x) {
  require(values.elements() == x.extent(1), "{} values do not fit {} channels", values.elements(),
          x.extent(1));
  return values.cast(x.dtype()).along(0, x.rank() - 1);
}

Value varianceOf(const Value& x, const Value& mean, const Shape& axes) {
  const Value centred = x - mean;
  return (centred * centred).reduce("reduce_mean", axes);
}

Values convertLayerNorm(OnnxNode& node) {
  const Value x = node[0].cast(workingType(node));
  const Shape axes = trailingAxes(node);
  const Value epsilon = x.like(epsilonOf(node));
  const Value bias = node.has(2) ? node[2].cast(x.dtype()) : x.like(0);
  const Value y = x.op("layer_norm", {node[1].cast(x.dtype()), bias, epsilon}, {{"axes", axes}});
  if (node.outputCount == 1) return {y.cast(node[0].dtype())};
  const DType stash = onnxDType(node.integer("stash_type", 1));
  const Value mean = x.reduce("reduce_mean", axes);
  return {y.cast(node[0].dtype()), mean.cast(stash),
          (1 / (varianceOf(x, mean, axes) + epsilon).op("sqrt")).cast(stash)};
}

Value convertRmsNorm(OnnxNode& node) {
  const Value x = node[0].cast(workingType(node));
  const Value scale =
      1 / ((x * x).reduce("reduce_mean", trailingAxes(node)) + epsilonOf(node)).op("sqrt");
  return (x * scale).cast(node[1].dtype()) * node[1];
}

Values normalizeBatch(OnnxNode& node, const Value& x) {
  const float momentum = node.real("momentum", 0.9F);
  const bool byChannel = node.flag("spatial", true);
  require(x.rank() >= 2, "the input has no channel axis");
  Values operands;
  for (int i = 1; i <= 4; ++i) operands.push_back(byChannel ? perChannel(node[i], x) : node[i]);
  operands.push_back(x.like(epsilonOf(node)));
  if (!node.flag("training_mode")) return {x.op("batch_norm", operands)};
  Shape axes = axisRange(1, x.rank());
  axes[0] = 0;
  operands[2] = x.reduce("reduce_mean", axes);
  operands[3] = varianceOf(x, operands[2], axes);
  const auto updated = [&](const Value& before, const Value& now) {
    return before * momentum + now.reshape(before.shape()).cast(before.dtype()) * (1 - momentum);
  };
  return {x.op("batch_norm", operands), updated(node[3], operands[2]),
          updated(node[4], operands[3])};
}

Values convertBatchNorm(OnnxNode& node) {
  if (node[0].rank() != 1) return normalizeBatch(node, node[0]);
  // A vector is a batch with one channel.
  Values results = normalizeBatch(node, node[0].unsqueeze(1));
  results[0] = results[0].squeeze(1);
  return results;
}

Value convertInstanceNorm(OnnxNode& node) {
  const Value x = node[0];
  require(x.rank() >= 3, "the input has no spatial axis");
  return standardize(x, axisRange(2, x.rank()), epsilonOf(node)) * perChannel(node[1], x) +
         perChannel(node[2], x);
}

Value convertGroupNorm(OnnxNode& node) {
  const Value x = node[0].cast(workingType(node));
  const auto groups = node.required<int64_t>("num_groups");
  require(groups > 0 && x.extent(1) % groups == 0, "{} channels do not form {} groups", x.extent(1),
          groups);
  // Before opset 21, there is one scale and one bias for each group.
  const auto parameter = [&](int position) {
    return perChannel(
        node.opset >= 21 ? node[position] : node[position].stretch(0, x.extent(1) / groups), x);
  };
  const Value normal = standardize(x.reshape({x.dim(0), groups, -1}), {2}, epsilonOf(node));
  return (normal.reshape(x.dims()) * parameter(1) + parameter(2)).cast(node[0].dtype());
}

Value convertLpNorm(OnnxNode& node) {
  const Value x = node[0];
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p is {}, but must be 1 or 2", p);
  const Value sum = (p == 1 ? x.op("abs") : x * x).reduce("reduce_sum", {node.integer("axis", -1)});
  return x / select(equal(sum, 0.0), 1, p == 1 ? sum : sum.op("sqrt"));
}

Value convertMeanVarianceNorm(OnnxNode& node) {
  const Shape axes = node.attribute<Shape>("axes").value_or(Shape{0, 2, 3});
  const Value mean = node[0].reduce("reduce_mean", axes);
  return (node[0] - mean) / (varianceOf(node[0], mean, axes).op("sqrt") + 1e-9);
}

Value convertLrn(OnnxNode& node) {
  const auto size = node.required<int64_t>("size");
  require(size > 0, "size must be positive");
  const double alpha = node.real("alpha", 1e-4F) / static_cast<double>(size);
  return localResponseNorm(node[0].moveAxis(1, -1), (size - 1) / 2, size / 2, node.real("bias", 1),
                           alpha, node.real("beta", 0.75F))
      .moveAxis(-1, 1);
}

}  // namespace

OnnxConverters onnxNormalizationConverters() {
  return {
      {"BatchNormalization", convertBatchNorm},
      {"GroupNormalization", convertGroupNorm},
      {"InstanceNormalization", convertInstanceNorm},
      {"LRN", convertLrn},
      {"LayerNormalization", convertLayerNorm},
      {"LpNormalization", convertLpNorm},
      {"MeanVarianceNormalization", convertMeanVarianceNorm},
      {"RMSNormalization", convertRmsNorm},
  };
}

}  // namespace hone
