#include "compiler/passes/calls.h"

#include <unordered_map>

#include "compiler/ops/op.h"

namespace hone {
namespace {

/// Copies one group into a function. Nodes are numbered by a walk from the result, so that equal
/// groups give equal functions whatever the order of the model's nodes.
class FunctionMaker {
 public:
  FunctionMaker(const Graph& graph, const std::vector<Kept>& kept, bool linkParams)
      : graph_(graph), kept_(kept), linkParams_(linkParams) {}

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
    const bool isInside = node.kind == Node::Kind::Operator && !isPlacement(node) &&
                          (id == root_ || kept_[id] != Kept::Whole);
    Node inner{.type = node.type};
    if (isInside) {
      inner = node;
      for (NodeId& input : inner.inputs) input = copy(input);
    } else if (node.isConstant() && linkParams_) {
      inner = node;
    } else {
      inner.kind = node.isConstant() ? Node::Kind::Parameter : Node::Kind::Input;
      arguments_.push_back(id);
    }
    const NodeId copied = function_.add(std::move(inner));
    const bool endsPart = isInside && kept_[id] == Kept::InPieces;
    return copies_[id] = endsPart ? addOp(function_, "keep", {copied}) : copied;
  }

  const Graph& graph_;
  const std::vector<Kept>& kept_;
  bool linkParams_;
  NodeId root_ = 0;
  Graph function_;
  std::vector<NodeId> arguments_;
  std::unordered_map<NodeId, NodeId> copies_;
};

}  // namespace

Graph makeCalls(const Graph& source, const std::vector<Kept>& kept, bool linkParams) {
  Graph fused;
  std::vector<NodeId> renamed(source.size(), kNoNode);
  for (NodeId id = 0; id < source.size(); ++id) {
    Node node = source[id];
    if (node.kind == Node::Kind::Operator && !isPlacement(node)) {
      if (kept[id] != Kept::Whole) continue;
      node = FunctionMaker(source, kept, linkParams).makeCall(id);
    }
    for (NodeId& input : node.inputs) input = renamed[input];
    // The alias of a tensor that is no longer stored has no reader.
    if (contains(node.inputs, kNoNode)) continue;
    renamed[id] = fused.add(std::move(node));
  }
  for (Output output : source.outputs()) {
    output.node = renamed[output.node];
    fused.addOutput(std::move(output));
  }
  return removeDeadNodes(fused);
}

}  // namespace hone
