#include "compiler/plan/model_plan.h"

#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/plan/arena.h"
#include "compiler/plan/constant_writer.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

class Planner {
 public:
  Planner(const Graph& graph, const Target& target, const PlanOptions& options)
      : graph_(graph),
        target_(target),
        options_(options),
        constants_(options.constantsPath, target.constantAlignment),
        workspace_(target.workspaceAlignment),
        usesLeft_(graph.useCounts()),
        places_(graph.size(), {HONE_WORKSPACE, 0}) {
    size_t position = 0;
    for (const NodeId id : graph.inputs()) places_[id] = {HONE_INPUT, position++};
    position = 0;
    for (const Output& output : graph.outputs()) places_[output.node] = {HONE_OUTPUT, position++};
  }

  ModelPlan run(const KernelSource& kernelFor) {
    ModelPlan plan{.features = target_.features,
                   .workspaceAlignment = target_.workspaceAlignment,
                   .constantAlignment = target_.constantAlignment};
    std::map<const ScheduledKernel*, int> numbers;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (node.kind == Node::Kind::External)
        plan.calls.push_back(
            planExternalCall(id, options_.externalPrefix + node.name, node.attrs.at("scratch")[0]));
      if (node.kind == Node::Kind::Check) {
        const std::string symbol =
            fmt::format("{}check{}", options_.externalPrefix, plan.checks.size());
        plan.checks.push_back(
            {symbol, node.name, graph_[node.inputs[0]].type, rangeOfCheck(node.attrs)});
        plan.calls.push_back(planExternalCall(id, symbol, 0));
      }
      if (node.kind != Node::Kind::Call || node.type.elements() == 0) continue;
      const ScheduledKernel& kernel = kernelFor(*node.function);
      const auto [number, isNew] = numbers.try_emplace(&kernel, count(plan.kernels));
      if (isNew) plan.kernels.push_back(&kernel.compiled);
      for (const std::string& feature : kernel.compiled.features) {
        if (!contains(plan.features, feature)) plan.features.push_back(feature);
      }
      plan.calls.push_back(planCall(id, kernel));
      plan.calls.back().kernel = number->second;
    }
    plan.workspaceBytes = workspace_.size();
    plan.constantBytes = constants_.size();
    plan.paramsHeader = constants_.finish();
    plan.paramsChecksum = checksumOfParams(options_.constantsPath);
    return plan;
  }

 private:
  PlannedCall planCall(NodeId id, const ScheduledKernel& function) {
    const Node& node = graph_[id];
    const Program& program = function.schedule.program;
    std::vector<NodeId> activations = node.inputs;
    std::erase_if(activations, [&](NodeId input) { return graph_[input].isConstant(); });
    const std::vector<Tensor> operands = operandsOf(*node.function, constantsOf(graph_, node));
    std::vector<Tensor> values = bindOperands(program, operands);
    std::vector<const char*> sources;
    for (const Tensor& operand : operands)
      sources.push_back(operand.defined() ? operand.data<char>() : nullptr);
    std::vector<int> inputStages = program.operands();
    std::erase_if(inputStages,
                  [&](int stage) { return program[stage].source != Stage::Source::Input; });

    PlannedCall call = allocateFor(id, function.compiled.sharedBytes,
                                   options_.holdsOwnScratch ? function.compiled.privateBytes : 0);
    for (const int stage : function.arguments) {
      if (stage == program.output()) {
        call.operands.push_back(places_[id]);
      } else if (const auto input = std::ranges::find(inputStages, stage);
                 input != inputStages.end()) {
        call.operands.push_back(places_[activations[input - inputStages.begin()]]);
      } else {
        const auto [place, isNew] = packed_.try_emplace({&function, stage, sources});
        if (isNew) {
          evaluateStage(program, stage, values);
          place->second =
              constants_.add(function.schedule.plans[stage].layout.applyTo(values[stage]));
        }
        call.operands.push_back({HONE_CONSTANT, static_cast<size_t>(place->second)});
      }
    }
    releaseAfter(id, call);
    return call;
  }

  PlannedCall planExternalCall(NodeId id, const std::string& symbol, int64_t scratchBytes) {
    const Node& node = graph_[id];
    PlannedCall call = allocateFor(id, scratchBytes, 0);
    call.external = symbol;
    for (const NodeId input : node.inputs) {
      call.operands.push_back(
          graph_[input].isConstant()
              ? hone_operand{HONE_CONSTANT, static_cast<size_t>(constants_.add(graph_[input].data))}
              : places_[input]);
    }
    call.operands.push_back(places_[id]);
    releaseAfter(id, call);
    return call;
  }

  PlannedCall allocateFor(NodeId id, int64_t sharedBytes, int64_t ownBytes) {
    if (places_[id].space == HONE_WORKSPACE)
      places_[id].at = workspace_.allocate(graph_[id].type.bytes());
    const int64_t scratch = workspace_.allocate(sharedBytes + ownBytes);
    return {.node = id, .scratch = scratch, .own = scratch + sharedBytes};
  }

  void releaseAfter(NodeId id, const PlannedCall& call) {
    workspace_.release(call.scratch);
    for (const NodeId input : graph_[id].inputs) {
      const bool isHeld = !graph_[input].isConstant() && graph_[input].type.elements() > 0 &&
                          places_[input].space == HONE_WORKSPACE;
      if (--usesLeft_[input] == 0 && isHeld)
        workspace_.release(static_cast<int64_t>(places_[input].at));
    }
  }

  const Graph& graph_;
  const Target& target_;
  const PlanOptions& options_;
  ConstantWriter constants_;
  Arena workspace_;
  std::vector<int> usesLeft_;
  std::vector<hone_operand> places_;
  /// Where each constant of a kernel lies, by the data that it was made of. The slices of a batch
  /// call one kernel many times with the same weights.
  std::map<std::tuple<const ScheduledKernel*, int, std::vector<const char*>>, int64_t> packed_;
};

}  // namespace

ModelPlan planModel(const Graph& graph, const Target& target, const KernelSource& kernelFor,
                    const PlanOptions& options) {
  return Planner(graph, target, options).run(kernelFor);
}

}  // namespace hone
