#include "compiler/external/codegen.h"
#include "compiler/graph/interface.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/index_check.h"
#include "compiler/passes/last_logits.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regroup.h"

namespace hone {
namespace {

template <Graph (*kRewrite)(const Graph&, const PassContext&)>
void onGraph(IrModule& module, const PassContext& context) {
  module.graph = kRewrite(module.graph, context);
}

void partition(IrModule& module, const PassContext& context) {
  partitionGraph(module, context.codegens);
}

/// A cache lies in its own memory, so any other output that is the same tensor needs a copy.
void fuseModule(IrModule& module, const PassContext& context) {
  Graph graph;
  for (const Node& node : module.graph.nodes()) graph.add(node);
  for (Output output : module.graph.outputs()) {
    const auto state = std::ranges::find(module.states, count(graph.outputs()), &State::output);
    if (graph[output.node].op == "append" &&
        (state == module.states.end() || !isCache(module.graph, *state)))
      output.node = addOp(graph, "copy", {output.node});
    graph.addOutput(std::move(output));
  }
  module.graph = fuseOps(graph, context);
}

void regroupCalls(IrModule& module, const PassContext& context) {
  if (!context.choices.empty()) module.graph = regroup(module.graph, context).graph;
}

constexpr auto kPasses = std::to_array<Pass>({
    {"RemoveIndexChecks", Pass::kAlways, onGraph<removeIndexChecks>},
    {"PartitionGraph", Pass::kAlways, partition},
    {"FakeQuantizationToInteger", 1, onGraph<useIntegerKernels>},
    {"KeepWeightsNarrow", 1, onGraph<keepWeightsNarrow>},
    {"FoldConstant", 0, onGraph<foldConstants>},
    {"RecognizeOperators", 2, onGraph<recognizeOperators>},
    {"SimplifyExpr", 0, onGraph<simplifyGraph>},
    {"AlterOpLayout", 3, onGraph<propagateLayout>},
    {"FoldConstant", 0, onGraph<foldConstants>},
    {"FoldScaleAxis", 3, onGraph<foldBatchNorm>},
    {"FoldConstant", 0, onGraph<foldConstants>},
    {"GroupHeads", 2, onGraph<groupHeads>},
    {"TieWeights", 1, onGraph<tieWeights>},
    {"FuseOps", Pass::kAlways, fuseModule},
    {"ChooseArithmetic", Pass::kAlways, chooseArithmetic},
    {"KeepLastLogits", Pass::kAlways, keepLastLogits},
    {"Regroup", Pass::kAlways, regroupCalls},
});

/// The last passes are those that follow the context's choices.
constexpr size_t kChoosingPasses = 3;

void runObserved(const Pass& pass, IrModule& module, const PassContext& context) {
  if (context.observer) context.observer(pass.name, false, module);
  pass.run(module, context);
  if (context.observer) context.observer(pass.name, true, module);
}

}  // namespace

std::span<const Pass> passes() { return kPasses; }

IrModule prepare(IrModule module, const PassContext& context) {
  // A module that was printed after fusion keeps its functions, and so its workload keys.
  const bool isFused = std::ranges::count(module.graph.nodes(), Node::Kind::Call, &Node::kind) > 0;
  for (const Pass& pass : kPasses) {
    if (pass.level != Pass::kAlways && (isFused || !context.enables(pass.name, pass.level)))
      continue;
    if (pass.run != keepLastLogits) runObserved(pass, module, context);
  }
  return module;
}

IrModule applyChoices(IrModule prepared, const PassContext& context) {
  for (const Pass& pass : std::span(kPasses).last(kChoosingPasses))
    runObserved(pass, prepared, context);
  return prepared;
}

Graph prepare(Graph graph, const PassContext& context) {
  return prepare(IrModule{std::move(graph)}, context).graph;
}

Graph removeIndexChecks(const Graph& graph, const PassContext& context) {
  return context[kCheckIndices] != 0 ? graph : withoutChecks(graph);
}

Graph foldConstants(const Graph& graph, const PassContext& /*context*/) {
  ConstantValues constants(graph);
  return rewriteGraph(graph, [&](Graph& folded, Node node, NodeId original) {
    // An empty tensor is a constant whatever it is made from, so no kernel has an empty result.
    if (node.kind == Node::Kind::Operator && node.type.elements() == 0 && !node.type.varies()) {
      return folded.addConstant(Tensor(node.type));
    }
    if (!constants.isKnown(original) || node.op == "broadcast") return folded.add(std::move(node));
    return folded.addConstant(constants.valueOf(original));
  });
}

}  // namespace hone
