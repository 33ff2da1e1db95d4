#include "compiler/ops/integer_product.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// The operands of a "dequantize".
struct Quantized {
  Value integers;
  Value scale;
  Value zero;

  bool isPerTensor() const { return scale.elements() == 1 && zero.elements() == 1; }
  bool isPerColumn() const {
    return std::ranges::all_of(Values{scale, zero}, [](const Value& one) {
      return one.elements() == 1 || one.elements() == one.extent(-1);
    });
  }
};

/// A parameter with one value for each position on an axis of `from`, for a reshape of that to
/// `to`. None unless the axis stays whole.
Value reshapedAlong(const Value& parameter, const Shape& from, const Shape& to) {
  if (parameter.elements() == 1) return parameter.reshape({});
  const Shape own = parameter.withRank(count(from)).shape();
  const auto axis = std::ranges::find(own, parameter.elements()) - own.begin();
  for (int other = 0; other < count(to) && axis < count(from); ++other) {
    if (to[other] == from[axis] && elementCount({to.begin(), to.begin() + other}) ==
                                       elementCount({from.begin(), from.begin() + axis}))
      return parameter.along(other, count(to));
  }
  return {};
}

/// `value` as dequantized bytes. What only moves or selects elements is done on the bytes.
std::optional<Quantized> asQuantized(const Value& value, int depthLeft = 16) {
  const Node& node = value.node();
  Builder& builder = value.builder();
  if (node.op == "dequantize") {
    Quantized found{builder[node.inputs[0]], builder[node.inputs[1]], builder[node.inputs[2]]};
    if (found.isPerTensor())
      found = {found.integers, found.scale.reshape({}), found.zero.reshape({})};
    return info(found.integers.dtype()).bytes == 1 ? std::optional(found) : std::nullopt;
  }
  const bool pools = node.op == "max_pool";
  if (depthLeft == 0 || node.inputs.size() != 1 || !(pools || isView(node))) return std::nullopt;
  std::optional<Quantized> source = asQuantized(builder[node.inputs[0]], depthLeft - 1);
  if (!source) return std::nullopt;
  const auto moved = [&](const Value& one) {
    return one.withRank(source->integers.rank()).op(node.op, {}, node.attrs);
  };
  if (!source->isPerTensor()) {
    if (node.op != "transpose" && node.op != "reshape") return std::nullopt;
    const auto follow = [&](const Value& one) {
      return node.op == "transpose" ? moved(one)
                                    : reshapedAlong(one, source->integers.shape(), value.shape());
    };
    const Quantized result{moved(source->integers), follow(source->scale), follow(source->zero)};
    return result.scale && result.zero ? std::optional(result) : std::nullopt;
  }
  if (pools && !(source->scale.isKnown() && source->scale.tensor().real(0) > 0))
    return std::nullopt;
  return Quantized{moved(source->integers), source->scale, source->zero};
}

bool isSameNumber(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.isKnown() && b.isKnown() &&
         a.tensor().bytes() == b.tensor().bytes();
}

std::optional<Value> onIntegers(Builder& builder, const Node& node) {
  const bool multiplies = node.op == "conv" || node.op == "matmul";
  if (!multiplies && node.op != "quantize") return std::nullopt;
  const std::optional<Quantized> data = asQuantized(builder[node.inputs[0]]);
  if (!data || !data->isPerTensor()) return std::nullopt;
  if (!multiplies) {
    const bool undoes = isSameNumber(data->scale, builder[node.inputs[1]]) &&
                        isSameNumber(data->zero, builder[node.inputs[2]]);
    return undoes ? std::optional(data->integers) : std::nullopt;
  }
  const std::optional<Quantized> weights = asQuantized(builder[node.inputs[1]]);
  if (!weights || !weights->isPerColumn()) return std::nullopt;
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
