#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

/// A float inside a fused graph: the result of node `outer`, or node `inner` of its function.
struct FloatOutput {
  NodeId outer = kNoNode;
  NodeId inner = kNoNode;

  auto operator<=>(const FloatOutput&) const = default;
};

/// The tensors whose error counts: the float outputs, and the last floats on the way to any other.
/// A class is right or wrong, but the scores that it is chosen from show how near it is to a
/// change.
std::vector<FloatOutput> floatOutputsOf(const Graph& fused);

/// `function` as far as its node `result`. It still takes all its operands.
Graph cutAt(const Graph& function, NodeId result);

}  // namespace hone
