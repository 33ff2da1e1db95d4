#include "compiler/frontend/compose/bounds.h"

namespace hone {
namespace {

ValueBounds hullOf(const ValueBounds& a, const ValueBounds& b) {
  return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)};
}

ValueBounds boundsOfDim(const Dim& dim) {
  return {static_cast<double>(dim.range().lowest), static_cast<double>(dim.range().highest)};
}

ValueBounds boundsOfProduct(const ValueBounds& a, const ValueBounds& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [lowest, highest] =
      std::ranges::minmax({times(a.lowest, b.lowest), times(a.lowest, b.highest),
                           times(a.highest, b.lowest), times(a.highest, b.highest)});
  return {lowest, highest};
}

ValueBounds boundsOfBinary(const std::string& op, const ValueBounds& a, const ValueBounds& b) {
  if (op == "add") return {a.lowest + b.lowest, a.highest + b.highest};
  if (op == "sub") return {a.lowest - b.highest, a.highest - b.lowest};
  if (op == "min") return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
  if (op == "max") return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
  if (op == "mul") return boundsOfProduct(a, b);
  if (op == "div" && b.lowest > 0) return boundsOfProduct(a, {1 / b.highest, 1 / b.lowest});
  if (op == "rem" && b.lowest > 0) return {a.lowest < 0 ? -b.highest : 0, b.highest};
  return {};
}

class BoundFinder {
 public:
  ValueBounds of(const Value& value, int depthLeft) {
    if (const auto found = known_.find(value.id()); found != known_.end()) return found->second;
    ValueBounds bounds = depthLeft > 0 ? derive(value, depthLeft - 1) : ValueBounds();
    // A float may round up to the next whole number.
    bounds = isFloat(value.dtype())
                 ? ValueBounds{roundTo(value.dtype(), bounds.lowest),
                               roundTo(value.dtype(), bounds.highest)}
                 : ValueBounds{std::floor(bounds.lowest), std::ceil(bounds.highest)};
    if (!isFloat(value.dtype()) && info(value.dtype()).bytes == 1) {
      const bool isBool = value.dtype() == DType::Bool;
      const ValueBounds all{static_cast<double>(lowestInteger(value.dtype())),
                            isBool ? 1 : static_cast<double>(highestInteger(value.dtype()))};
      if (bounds.lowest < all.lowest || bounds.highest > all.highest) bounds = all;
    }
    return known_[value.id()] = bounds;
  }

 private:
  ValueBounds derive(const Value& value, int depthLeft) {
    if (value.isEmpty()) return {0, 0};
    if (value.isKnown()) {
      const auto [lowest, highest] = std::ranges::minmax(value.tensor().reals());
      return {lowest, highest};
    }
    const Node& node = value.node();
    const auto operand = [&](int i) { return of(value.builder()[node.inputs[i]], depthLeft); };
    if (node.op == "top_k" || node.op == "find")
      return {0, static_cast<double>(value.builder().graph.shape(node.inputs[0]).back())};
    if (node.kind != Node::Kind::Operator) return {};
    if (node.op == "iota") {
      const Dim start = node.attrs.dims("start")[0];
      const ValueBounds last = boundsOfDim(start + value.dims().product() - 1);
      return boundsOfBinary("add", operand(0), hullOf(boundsOfDim(start), last));
    }
    if (node.op == "concat" || node.op == "pad" || node.op == "select") {
      ValueBounds hull = operand(count(node.inputs) - 1);
      for (int i = node.op == "select" ? 1 : 0; i < count(node.inputs); ++i)
        hull = hullOf(hull, operand(i));
      return hull;
    }
    if (node.op == "reduce_sum") {
      const int64_t all = value.builder().graph[node.inputs[0]].type.elements();
      const int64_t terms = all / node.type.elements();
      return boundsOfProduct(operand(0), {0, static_cast<double>(terms)});
    }
    if (node.op == "relu") return boundsOfBinary("max", operand(0), {0, 0});
    if (node.op == "abs") return {0, std::max(-operand(0).lowest, operand(0).highest)};
    if (node.op == "sigmoid" || node.op == "softmax") return {0, 1};
    if (node.op == "floor" || node.op.starts_with("round_"))
      return {std::floor(operand(0).lowest), std::ceil(operand(0).highest)};
    const bool picks = node.op == "cast" || node.op == "copy" || node.op == "reduce_min" ||
                       node.op == "reduce_max" || node.op == "reduce_mean";
    if (picks || findOp(node.op).fusion == Fusion::Injective) return operand(0);
    return count(node.inputs) == 2 ? boundsOfBinary(node.op, operand(0), operand(1))
                                   : ValueBounds();
  }

  std::map<NodeId, ValueBounds> known_;
};

}  // namespace

ValueBounds boundsOf(const Value& value) {
  constexpr int kDeepest = 32;
  return BoundFinder().of(value, kDeepest);
}

}  // namespace hone
