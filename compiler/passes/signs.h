#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// For each call of a fused graph, which nodes of its function are sure to hold no negative number.
/// The lists of other nodes are empty. No weight counts, since a workload does not depend on them.
std::vector<std::vector<bool>> nonNegativeNodes(const Graph& fused);

}  // namespace hone
