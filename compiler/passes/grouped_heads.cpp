// Where query heads share a key head, a model repeats the keys and values for each. Here the heads
// of a group get an axis of their own instead, so that they are rows of one product.
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// Attention's tensors are `[batch, head, row, column]`.
constexpr int kRank = 4;
constexpr int kHeadAxis = 1;

/// The tensor of which `id` repeats each element along `axis`, or else kNoNode.
NodeId beforeRepeats(Graph& graph, NodeId id, int64_t axis) {
  const Node& node = graph[id];
  if (node.op == "transpose" || node.op == "cast") {
    const int64_t before = node.op == "cast" ? axis : node.attrs.at("order")[axis];
    const NodeId source = beforeRepeats(graph, node.inputs[0], before);
    return source == kNoNode ? kNoNode : addOp(graph, node.op, {source}, node.attrs);
  }
  if (node.op == "stretch") {
    const Shape& factors = node.attrs.at("factors");
    return factors[axis] > 1 && elementCount(factors) == factors[axis] ? node.inputs[0] : kNoNode;
  }
  if (node.op != "reshape" || graph[node.inputs[0]].op != "broadcast") return kNoNode;
  const Node& copies = graph[node.inputs[0]];
  if (copies.type.rank() != kRank + 1) return kNoNode;
  Dims single = copies.type.dims();
  const Dim repeats = std::exchange(single[axis + 1], 1);
  if (repeats.varies() || graph.dims(copies.inputs[0]) != single) return kNoNode;
  single.erase(single.begin() + axis + 1);
  Dims repeated = single;
  repeated[axis] = repeated[axis] * repeats;
  return repeated == node.type.dims() ? reshape(graph, copies.inputs[0], single) : kNoNode;
}

/// `[batch, group, head in the group, row, column]`. A tensor that all heads share keeps axes of 1.
NodeId inGroups(Graph& graph, NodeId id, int64_t groups) {
  Dims shape = graph.dims(id);
  if (count(shape) < kRank - kHeadAxis) return id;
  const auto heads = shape.end() - (kRank - kHeadAxis);
  const int64_t own = *heads == 1 ? 1 : groups;
  *heads = heads->constant() / own;
  shape.insert(heads, own);
  return reshape(graph, id, shape);
}

class HeadGrouper {
 public:
  NodeId rewrite(Graph& graph, Node node) {
    if (node.type.rank() != kRank || node.type.dim(kHeadAxis).varies() || node.type.elements() == 0)
      return graph.add(std::move(node));
    if (node.op == "matmul") return multiply(graph, std::move(node));
    const auto scores = std::ranges::find_if(node.inputs, [&](NodeId input) {
      return groupsOfScores_.contains(input) && graph.dims(input) == node.type.dims();
    });
    const bool isSoftmax = node.op == "softmax" && node.attrs.at("axes") == Shape{kRank - 1};
    if (scores == node.inputs.end() || !(isElementwise(node) || isSoftmax))
      return graph.add(std::move(node));
    const int64_t groups = groupsOfScores_.at(*scores);
    for (NodeId& input : node.inputs) input = inGroups(graph, input, groups);
    if (isSoftmax) node.attrs["axes"] = {kRank};
    const NodeId result =
        reshape(graph, addOp(graph, node.op, node.inputs, node.attrs), node.type.dims());
    groupsOfScores_[result] = groups;
    return result;
  }

 private:
  NodeId multiply(Graph& graph, Node node) {
    const auto hasAllHeads = [&](NodeId id) {
      return graph[id].type.rank() == kRank &&
             graph.dims(id)[kHeadAxis] == node.type.dim(kHeadAxis);
    };
    const NodeId shared = std::ranges::all_of(node.inputs, hasAllHeads)
                              ? beforeRepeats(graph, node.inputs[1], kHeadAxis)
                              : kNoNode;
    if (shared == kNoNode) return graph.add(std::move(node));
    const int64_t groups = graph.shape(shared)[kHeadAxis];
    const NodeId product = addOp(
        graph, "matmul", {inGroups(graph, node.inputs[0], groups), inGroups(graph, shared, groups)},
        node.attrs);
    const NodeId result = reshape(graph, product, node.type.dims());
    if (!groupsOfScores_.contains(node.inputs[0])) groupsOfScores_[result] = groups;
    return result;
  }

  /// Of the tensors from the first product of an attention to its second.
  std::map<NodeId, int64_t> groupsOfScores_;
};

}  // namespace

Graph groupHeads(const Graph& graph, const PassContext& /*context*/) {
  HeadGrouper grouper;
  return rewriteGraph(graph, [&](Graph& grouped, Node node, NodeId) {
    return grouper.rewrite(grouped, std::move(node));
  });
}

}  // namespace hone
