#include "compiler/executable/state_places.h"

#include "compiler/graph/interface.h"

namespace hone {

StatePlaces::StatePlaces(const IrModule& module, int64_t alignment, ConstantWriter& constants) {
  const Graph& graph = module.graph;
  const std::vector<NodeId> inputs = graph.inputs();
  for (const State& state : module.states) {
    const TensorType& before = graph[inputs[state.input]].type;
    const TensorType& after = graph[graph.outputs()[state.output].node].type;
    const bool grows = isCache(graph, state);
    int64_t& used = grows ? cacheBytes : stateBytes;
    // A reset must not touch the rows that a cache does not have yet.
    const int64_t initialBytes =
        grows ? before.bytes() / before.shape[0] * before.dim(0).range().lowest : before.bytes();
    states.push_back({grows ? HONE_CACHE : HONE_STATE, static_cast<size_t>(used),
                      static_cast<size_t>(initialBytes),
                      state.initial.defined() ? constants.add(state.initial) : -1, state.role});
    used += roundUp(std::max(before.bytes(), after.bytes()), alignment);
  }
}

}  // namespace hone
