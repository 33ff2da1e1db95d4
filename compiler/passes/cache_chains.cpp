#include "compiler/passes/cache_chains.h"

#include "compiler/ops/control.h"
#include "compiler/ops/op.h"

namespace hone {
namespace {

/// A smaller tensor stays in the second-level cache anyway, and apart the two tune faster.
constexpr int64_t kLargeBytes = int64_t{1} << 20;

class ChainFinder {
 public:
  ChainFinder(const Graph& graph, const std::vector<NodeId>& roots)
      : graph_(graph), roots_(roots), uses_(graph.useCounts()), anchors_(roots.size(), kNoNode) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.kind == Node::Kind::Operator && findOp(node.op).fusion == Fusion::Heavy)
        anchors_[roots[id]] = id;
    }
  }

  /// The groups that should run inside the group of `root`.
  std::vector<NodeId> feedersOf(NodeId root) const {
    if (isDepthwise(root)) {
      const NodeId wide = feederOf(root);
      if (isPointwise(wide) && graph_[wide].type.bytes() >= kLargeBytes) return {wide};
    } else if (isBatchedProduct(root)) {
      const NodeId weights = feederOf(root);
      if (isRowSoftmax(weights) && isBatchedProduct(feederOf(weights)))
        return {weights, feederOf(weights)};
    }
    return {};
  }

 private:
  const Node* anchorIf(NodeId root, std::string_view op) const {
    const bool is = root != kNoNode && anchors_[root] != kNoNode && graph_[anchors_[root]].op == op;
    return is ? &graph_[anchors_[root]] : nullptr;
  }

  /// The group whose result is the first operand of this group's heavy operator, and of no other.
  NodeId feederOf(NodeId root) const {
    NodeId operand = graph_[anchors_[root]].inputs[0];
    while (graph_[operand].op == "reshape" && isView(graph_[operand]) && roots_[operand] == root &&
           uses_[operand] == 1)
      operand = graph_[operand].inputs[0];
    return roots_[operand] == operand && uses_[operand] == 1 ? operand : kNoNode;
  }

  bool isDepthwise(NodeId root) const {
    const Node* conv = anchorIf(root, "conv");
    return conv != nullptr && conv->attrs.at("groups")[0] > 1 &&
           conv->attrs.at("groups")[0] == conv->type.shape.back();
  }

  bool isPointwise(NodeId root) const {
    const Node* conv = anchorIf(root, "conv");
    if (conv == nullptr || conv->attrs.at("groups")[0] > 1) return false;
    const Shape& weights = graph_.shape(conv->inputs[1]);
    return elementCount({weights.begin(), weights.end() - 2}) == 1;
  }

  bool isBatchedProduct(NodeId root) const {
    const Node* product = anchorIf(root, "matmul");
    return product != nullptr && !graph_[product->inputs[1]].isConstant();
  }

  bool isRowSoftmax(NodeId root) const {
    const Node* softmax = anchorIf(root, "softmax");
    return softmax != nullptr && softmax->attrs.at("axes") == Shape{softmax->type.rank() - 1};
  }

  const Graph& graph_;
  const std::vector<NodeId>& roots_;
  std::vector<int> uses_;
  std::vector<NodeId> anchors_;  ///< The heavy operator of each group, by its root.
};

}  // namespace

std::vector<NodeId> chainGroups(const Graph& graph, const std::vector<NodeId>& roots,
                                int maxNodes) {
  const ChainFinder finder(graph, roots);
  std::vector<int> sizes(roots.size());
  for (const NodeId root : roots) ++sizes[root];
  const std::vector<int> stretches = stretchesOf(graph);
  std::vector<NodeId> hosts = roots;
  for (NodeId root = graph.size() - 1; root >= 0; --root) {
    if (hosts[root] != root) continue;
    const std::vector<NodeId> feeders = finder.feedersOf(root);
    int size = sizes[root];
    for (const NodeId feeder : feeders) size += sizes[feeder] + 1;
    const auto isApart = [&](NodeId feeder) { return stretches[feeder] != stretches[root]; };
    if (size > maxNodes || std::ranges::any_of(feeders, isApart)) continue;
    for (const NodeId feeder : feeders) hosts[feeder] = root;
  }
  for (NodeId id = 0; id < graph.size(); ++id) hosts[id] = hosts[roots[id]];
  return hosts;
}

}  // namespace hone
