#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

/// For each node, the last node of its group: the only one that anything outside the group reads.
/// No group has more than `maxNodes` operators, or more than one heavy one.
std::vector<NodeId> findFusionGroups(const Graph& graph, int maxNodes);

}  // namespace hone
