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

/// What was stretched along `axis` alone to give `value`, and by how much.
std::pair<Value, int64_t> behindStretch(Value value, int axis) {
  const Node& cut = value.node();
  if (cut.op == "slice" && cut.attrs.at("starts") == Shape{0, 0} &&
      cut.attrs.at("steps") == Shape{1, 1})
    value = value.builder()[cut.inputs[0]];
  const Node& node = value.node();
  if (node.op != "stretch" || value.rank() != 2 || node.attrs.at("factors")[1 - axis] != 1)
    return {};
  return {value.builder()[node.inputs[0]], node.attrs.at("factors")[axis]};
}

}  // namespace

std::optional<BlockWeights> asBlocks(const Value& matrix, int axis) {
  const Node node = matrix.node();
  Builder& builder = matrix.builder();
  if (matrix.rank() != 2) return std::nullopt;
  if (node.op == "transpose")
    return asBlocks(builder[node.inputs[0]], static_cast<int>(node.attrs.at("order")[axis]));
  if (node.op != "dequantize") return std::nullopt;
  const Value numbers = builder[node.inputs[0]];
  const auto [scales, block] = behindStretch(builder[node.inputs[1]], axis);
  const Value zero = builder[node.inputs[2]];
  const auto [zeros, blockOfZeros] =
      zero.rank() == 0 ? std::pair(zero, block) : behindStretch(zero, axis);
  if (!isPackableBlock(block) || blockOfZeros != block || info(numbers.dtype()).bytes != 1 ||
      numbers.dims() != matrix.dims())
    return std::nullopt;
  const auto inLines = [&](const Value& x) { return x.rank() == 0 ? x : x.moveAxis(axis, 1); };
  const Dims blocks{matrix.dim(1 - axis), ceilDiv(matrix.dim(axis), block)};
  const BlockWeights weights{inLines(numbers), inLines(scales), inLines(zeros), block};
  const bool fits =
      weights.scales.dims() == blocks && (zeros.rank() == 0 || weights.zeros.dims() == blocks);
  return fits ? std::optional(weights) : std::nullopt;
}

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
