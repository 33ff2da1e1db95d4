#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

/// Joins fusion groups that pass each other a tensor which is large, and cheap to make in pieces:
/// the three steps of attention, and a pointwise convolution with the depthwise one after it.
///
/// `roots` is from findFusionGroups(). Returns for each node the last node of its function, which
/// has at most `maxNodes` operators.
std::vector<NodeId> chainGroups(const Graph& graph, const std::vector<NodeId>& roots, int maxNodes);

}  // namespace hone
