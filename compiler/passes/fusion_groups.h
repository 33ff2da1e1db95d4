#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

/// For each node, the last node of its group: the only one that anything outside the group reads.
/// No group has more than `maxNodes` operators, or more than one heavy one.
std::vector<NodeId> findFusionGroups(const Graph& graph, int maxNodes);

/// Where a group ends by dequantizing bytes for one addition, pool or the like, moves that step
/// into the reader's group, so that a quarter of the bytes go through memory.
std::vector<NodeId> keepBytesBetween(const Graph& graph, std::vector<NodeId> roots, int maxNodes);

}  // namespace hone
