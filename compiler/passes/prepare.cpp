#include <array>

#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace hone {

Graph prepare(Graph graph, const PassContext& context) {
  constexpr std::array kPasses{
      useIntegerKernels, foldConstants, recognizeOperators, simplifyGraph, propagateLayout,
      foldConstants,     foldBatchNorm, foldConstants,      fuseOps,
  };
  for (const auto pass : kPasses) graph = pass(graph, context);
  return graph;
}

Graph foldConstants(const Graph& graph, const PassContext& /*context*/) {
  ConstantValues constants(graph);
  return rewriteGraph(graph, [&](Graph& folded, Node node, NodeId original) {
    // An empty tensor is a constant whatever it is made from, so no kernel has an empty result.
    if (node.kind == Node::Kind::Operator && node.type.elements() == 0) {
      return folded.addConstant(Tensor(node.type));
    }
    if (!constants.isKnown(original) || node.op == "broadcast") return folded.add(std::move(node));
    return folded.addConstant(constants.valueOf(original));
  });
}

}  // namespace hone
