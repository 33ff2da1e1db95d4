#include "compiler/passes/signs.h"

#include <array>

#include "compiler/ops/op.h"

namespace hone {
namespace {

constexpr auto kNeverNegative =
    std::to_array<std::string_view>({"relu", "abs", "exp", "sigmoid", "softmax"});

/// These, and the views, give no negative number unless an operand has one.
constexpr auto kKeepSigns =
    std::to_array<std::string_view>({"keep", "copy", "add", "mul", "min", "concat", "max_pool",
                                     "sum_pool", "reduce_max", "reduce_mean", "reduce_sum"});

bool isNonNegative(const Node& node, const std::vector<bool>& known) {
  if (node.type.dtype != DType::Float32) return false;
  if (node.isScalar()) return node.data.real(0) >= 0;
  const auto isKnown = [&](NodeId id) { return known[id]; };
  if (node.op == "max") return std::ranges::any_of(node.inputs, isKnown);
  if (isView(node) || contains(kKeepSigns, node.op))
    return std::ranges::all_of(node.inputs, isKnown);
  return contains(kNeverNegative, node.op);
}

}  // namespace

std::vector<std::vector<bool>> nonNegativeNodes(const Graph& fused) {
  std::vector<std::vector<bool>> signs(fused.size());
  for (NodeId id = 0; id < fused.size(); ++id) {
    if (fused[id].kind != Node::Kind::Call) continue;
    auto argument = fused[id].inputs.begin();
    for (const Node& node : fused[id].function->nodes()) {
      if (node.kind != Node::Kind::Input && node.kind != Node::Kind::Parameter) {
        signs[id].push_back(isNonNegative(node, signs[id]));
        continue;
      }
      const NodeId source = *argument++;
      const std::shared_ptr<const Graph>& producer = fused[source].function;
      signs[id].push_back(producer && signs[source][producer->outputs()[0].node]);
    }
  }
  return signs;
}

}  // namespace hone
