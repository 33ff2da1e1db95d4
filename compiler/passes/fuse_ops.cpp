#include <set>

#include "compiler/ops/builder.h"
#include "compiler/passes/cache_chains.h"
#include "compiler/passes/fusion_groups.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

/// Gives each output a node of its own that a kernel can write straight to the caller's buffer.
Graph isolateOutputs(const Graph& source) {
  Graph graph;
  for (const Node& node : source.nodes()) graph.add(node);
  std::set<NodeId> taken;
  for (Output output : source.outputs()) {
    while (graph[output.node].op == "reshape") output.node = graph[output.node].inputs[0];
    const bool isGiven =
        graph[output.node].kind == Node::Kind::Input || graph[output.node].isConstant();
    if (isGiven || !taken.insert(output.node).second) {
      output.node = addOp(graph, "copy", {output.node});
    }
    graph.addOutput(std::move(output));
  }
  return removeDeadNodes(graph);
}

/// Gives each operand its own chain of views, so that a shared view need not be stored.
Graph unshareViews(const Graph& source) {
  constexpr int kLongestChain = 16;
  const auto cloneChain = [](const auto& self, Graph& graph, NodeId id, int left) -> NodeId {
    if (left == 0 || !isView(graph[id])) return id;
    Node view = graph[id];
    view.inputs[0] = self(self, graph, view.inputs[0], left - 1);
    return graph.add(std::move(view));
  };
  return rewriteGraph(source, [&](Graph& graph, Node node, NodeId) {
    if (!isView(node)) {
      for (NodeId& input : node.inputs) input = cloneChain(cloneChain, graph, input, kLongestChain);
    }
    return graph.add(std::move(node));
  });
}

/// Copies one group into a function. Nodes are numbered by a walk from the result, so that equal
/// groups give equal functions whatever the order of the model's nodes.
class FunctionMaker {
 public:
  FunctionMaker(const Graph& graph, const std::vector<NodeId>& groups,
                const std::vector<NodeId>& roots, bool linkParams)
      : graph_(graph), groups_(groups), roots_(roots), linkParams_(linkParams) {}

  Node makeCall(NodeId root) && {
    root_ = root;
    function_.addOutput("", copy(root));
    return {.kind = Node::Kind::Call,
            .type = graph_[root].type,
            .inputs = std::move(arguments_),
            .function = std::make_shared<const Graph>(std::move(function_))};
  }

 private:
  NodeId copy(NodeId id) {
    if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
    const Node& node = graph_[id];
    // Scalars are not shared, so that a key does not depend on which of them happen to be equal.
    if (node.isScalar()) return function_.addConstant(node.data);
    Node inner{.type = node.type};
    if (roots_[id] == root_) {
      inner = node;
      for (NodeId& input : inner.inputs) input = copy(input);
    } else if (node.isConstant() && linkParams_) {
      inner = node;
    } else {
      inner.kind = node.isConstant() ? Node::Kind::Parameter : Node::Kind::Input;
      arguments_.push_back(id);
    }
    const NodeId copied = function_.add(std::move(inner));
    const bool endsPart = groups_[id] == id && roots_[id] == root_ && id != root_;
    return copies_[id] = endsPart ? addOp(function_, "keep", {copied}) : copied;
  }

  const Graph& graph_;
  const std::vector<NodeId>& groups_;
  const std::vector<NodeId>& roots_;
  bool linkParams_;
  NodeId root_ = 0;
  Graph function_;
  std::vector<NodeId> arguments_;
  std::unordered_map<NodeId, NodeId> copies_;
};

}  // namespace

Graph fuseOps(const Graph& graph, const PassContext& context) {
  const Graph source = unshareViews(isolateOutputs(graph));
  const int maxNodes = context.enables("FuseOps", 1) ? static_cast<int>(context[kFuseMaxDepth]) : 1;
  std::vector<NodeId> groups = findFusionGroups(source, maxNodes);
  if (context[kKeepBytes] != 0) groups = keepBytesBetween(source, std::move(groups), maxNodes);
  const std::vector<NodeId> roots = chainGroups(source, groups, maxNodes);
  Graph fused;
  std::vector<NodeId> renamed(source.size(), -1);
  for (NodeId id = 0; id < source.size(); ++id) {
    if (roots[id] != id) continue;
    Node node = source[id];
    if (node.kind == Node::Kind::Operator) {
      node = FunctionMaker(source, groups, roots, context[kFuseLinkParams] != 0).makeCall(id);
    }
    for (NodeId& input : node.inputs) input = renamed[input];
    renamed[id] = fused.add(std::move(node));
  }
  for (Output output : source.outputs()) {
    output.node = renamed[output.node];
    fused.addOutput(std::move(output));
  }
  return removeDeadNodes(fused);
}

}  // namespace hone
