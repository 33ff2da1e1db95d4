#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// Makes one call for a fused graph, from operators that are added to `body`.
class CallMaker {
 public:
  explicit CallMaker(Graph& fused) : fused_(fused) {}

  /// What stands in the body for a node of the fused graph.
  NodeId take(NodeId outer);

  /// Adds the operators of `call`, and returns its result. `onInput` gives what stands for an
  /// operand that is no constant, and `onOperator` adds what stands for an operator.
  NodeId open(const Node& call, const std::function<NodeId(NodeId outer)>& onInput,
              const std::function<NodeId(Node)>& onOperator);

  /// Its constants are in the fused graph by now, but the call is not.
  Node close(NodeId result) &&;

  Graph body;

 private:
  Graph& fused_;
  std::vector<NodeId> taken_;  ///< For each input of the body.
  bool linksParams_ = false;
};

}  // namespace hone
