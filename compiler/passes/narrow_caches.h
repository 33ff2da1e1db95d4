// Caches that hold float16, or int8 with a scale for each vector, in place of float32.
#pragma once

#include "compiler/graph/ir_module.h"

namespace hone {

/// The types in which `call` could take its caches. None unless it has some, and is their only
/// reader. `uses` are those of the fused graph.
std::vector<DType> cacheTypesFor(const Graph& fused, const std::vector<int>& uses, NodeId call);

/// Adds narrow caches beside the float32 ones of a module that is being built.
class NarrowCaches {
 public:
  explicit NarrowCaches(IrModule& fused) : module_(fused), graph_(fused.graph) {}

  /// `call`, which is not in the graph yet, on caches of `dtype`.
  Node reading(const Node& call, DType dtype);

  /// Once the graph has its outputs.
  void addStates();
  /// After that, drops the float32 caches that have narrow ones.
  void dropOriginals();

 private:
  /// The appends.
  struct Cache {
    NodeId values = kNoNode;
    NodeId scales = kNoNode;
  };

  const Cache& narrowed(NodeId append, DType dtype);
  NodeId addCache(NodeId original, NodeId rows, const std::string& suffix);

  IrModule& module_;
  Graph& graph_;
  std::map<std::pair<NodeId, DType>, Cache> caches_;
  std::vector<NodeId> appends_;
};

}  // namespace hone
