#include "compiler/passes/quantized.h"

#include "compiler/ops/op.h"

namespace hone {
namespace {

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

}  // namespace

std::optional<Quantized> asQuantized(const Value& value, int depthLeft) {
  const Node& node = value.node();
  Builder& builder = value.builder();
  if (node.op == "dequantize") {
    Quantized found{builder[node.inputs[0]], builder[node.inputs[1]], builder[node.inputs[2]]};
    if (found.scale.varies() || found.zero.varies()) return std::nullopt;
    if (found.isPerTensor())
      found = {found.integers, found.scale.reshape({}), found.zero.reshape({})};
    return info(found.integers.dtype()).bytes == 1 ? std::optional(found) : std::nullopt;
  }
  const bool pools = node.op == "max_pool";
  if (depthLeft == 0 || node.inputs.size() != 1 || !(pools || isView(node) || node.op == "reshape"))
    return std::nullopt;
  std::optional<Quantized> source = asQuantized(builder[node.inputs[0]], depthLeft - 1);
  if (!source) return std::nullopt;
  const auto moved = [&](const Value& one) {
    return one.withRank(source->integers.rank()).op(node.op, {}, node.attrs);
  };
  if (!source->isPerTensor()) {
    if ((node.op != "transpose" && node.op != "reshape") || node.type.varies()) return std::nullopt;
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

}  // namespace hone
