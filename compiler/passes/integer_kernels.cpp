#include "compiler/ops/integer_product.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantized.h"

namespace hone {
namespace {

bool isSameNumber(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.isKnown() && b.isKnown() &&
         a.tensor().bytes() == b.tensor().bytes();
}

std::optional<Value> onIntegers(Builder& builder, const Node& node) {
  const bool isProduct = node.op == "conv" || node.op == "matmul";
  if (!isProduct && node.op != "quantize") return std::nullopt;
  const std::optional<Quantized> data = asQuantized(builder[node.inputs[0]]);
  if (!data || !data->isPerTensor()) return std::nullopt;
  if (!isProduct) {
    const bool undoes = isSameNumber(data->scale, builder[node.inputs[1]]) &&
                        isSameNumber(data->zero, builder[node.inputs[2]]);
    return undoes ? std::optional(data->integers) : std::nullopt;
  }
  const std::optional<Quantized> weights = asQuantized(builder[node.inputs[1]]);
  if (!weights || !weights->isPerColumn() || weights->integers.varies()) return std::nullopt;
  const Shape& shape = weights->integers.shape();
  // The sum of more terms could leave an int32, where the model's floats would not overflow.
  constexpr int64_t kMostTerms = 1 << 15;
  if (elementCount({node.op == "conv" ? shape.begin() : shape.end() - 2, shape.end() - 1}) >
      kMostTerms)
    return std::nullopt;
  const Value product = integerProduct(node.op, node.attrs, {data->integers, data->zero},
                                       {weights->integers, weights->zero});
  return product.cast(DType::Float32) * (data->scale * weights->scale);
}

}  // namespace

Graph useIntegerKernels(const Graph& graph, const PassContext& /*context*/) {
  std::optional<Builder> builder;
  return rewriteGraph(graph, [&](Graph& rewritten, Node node, NodeId) {
    if (!builder) builder.emplace(rewritten);
    const std::optional<Value> result = onIntegers(*builder, node);
    return result ? result->id() : rewritten.add(std::move(node));
  });
}

}  // namespace hone
