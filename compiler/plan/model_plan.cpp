#include "compiler/plan/model_plan.h"

#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/plan/workspace.h"
#include "compiler/schedule/stored_constants.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

Dim bytesOf(const TensorType& type) { return type.dims().product() * info(type.dtype).bytes; }

/// Packs the constants of calls into one file, each of them once.
class ConstantPacker {
 public:
  explicit ConstantPacker(ConstantWriter& writer) : writer_(writer) {}

  ConstantWriter& writer() const { return writer_; }

  /// `values` holds the stages of `schedule` that have been computed so far.
  hone_operand pack(const Schedule& schedule, int stage, const std::vector<Tensor>& operands,
                    std::vector<Tensor>& values) {
    std::vector<const char*> sources;
    sources.reserve(operands.size());
    for (const Tensor& operand : operands)
      sources.push_back(operand.defined() ? operand.data<char>() : nullptr);
    const Layout& layout = schedule.plans[stage].layout;
    const auto [place, isNew] =
        packed_.try_emplace({print(schedule.program, stage), layout, sources});
    if (isNew) {
      evaluateStage(schedule.program, stage, values);
      place->second = writer_.add(storedForm(schedule.program, stage, layout, values[stage]));
    }
    return {HONE_CONSTANT, static_cast<size_t>(place->second)};
  }

 private:
  ConstantWriter& writer_;
  /// By its definition and the data that it was made of. The slices of a batch, the versions of a
  /// function and the variants of a target all ask for the same again.
  std::map<std::tuple<std::string, Layout, std::vector<const char*>>, int64_t> packed_;
};

class Planner {
 public:
  Planner(const IrModule& module, const PlanVariant& variant, const PlanOptions& options,
          ConstantPacker& constants)
      : module_(module),
        graph_(module.graph),
        kernelFor_(variant.kernelFor),
        options_(options),
        constants_(constants),
        plan_{.cpu = variant.target.cpu,
              .features = variant.target.features,
              .workspaceAlignment = variant.target.workspaceAlignment,
              .constantAlignment = variant.target.constantAlignment,
              .interface = interfaceOf(module),
              .states = {module, variant.target.workspaceAlignment, constants.writer()}},
        workspace_(plan_.workspaceAlignment,
                   module.ranges.dimensions.empty() ? nullptr : &plan_.values),
        usesLeft_(graph_.useCounts()),
        places_(graph_.size(), {HONE_WORKSPACE, 0}) {}

  ModelPlan run() && {
    addFirstValues();
    placeInterface();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (node.kind == Node::Kind::External)
        planExternalCall(id, options_.externalPrefix + node.name, node.attrs.at("scratch")[0]);
      if (node.kind == Node::Kind::Check) planCheck(id);
      if (node.kind == Node::Kind::Call && node.type.elements() > 0) planCall(id);
      if (isPlacement(node)) places_[id] = places_[node.inputs[0]];
      if (node.op == "reshape") usesLeft_[ownerOf(id)] += usesLeft_[id] - 1;
    }
    plan_.workspaceBytes = workspace_.finish();
    return std::move(plan_);
  }

 private:
  /// The node whose memory an alias stands for.
  NodeId ownerOf(NodeId id) const {
    while (graph_[id].op == "reshape") id = graph_[id].inputs[0];
    return id;
  }

  /// The executor expects these in this order.
  void addFirstValues() {
    for (const SymbolSource& source : plan_.interface.symbols)
      plan_.values.add(source.next.value_or(-1));
    for (const NamedType& output : plan_.interface.outputs) {
      for (const Dim& dim : output.type.dims()) plan_.values.add(dim);
    }
  }

  void placeInterface() {
    const std::vector<NodeId> inputs = graph_.inputs();
    size_t position = 0;
    for (const int input : plan_.interface.inputPositions)
      places_[inputs[input]] = {HONE_INPUT, position++};
    position = 0;
    for (const int output : plan_.interface.outputPositions)
      places_[graph_.outputs()[output].node] = {HONE_OUTPUT, position++};
    for (int i = 0; i < count(module_.states); ++i) {
      const hone_state& place = plan_.states.states[i];
      const NodeId input = inputs[module_.states[i].input];
      const NodeId output = graph_.outputs()[module_.states[i].output].node;
      places_[input] = {place.space, place.at};
      if (place.space == HONE_STATE) {
        places_[output] = {HONE_NEXT_STATE, place.at};
        continue;
      }
      require(graph_[output].inputs[0] == input, "a state appends to another tensor than its own");
      places_[ownerOf(graph_[output].inputs[1])] = {
          HONE_CACHE, place.at, plan_.values.addOnce({bytesOf(graph_[input].type)})};
    }
    require(std::ranges::count(graph_.nodes(), "append", &Node::op) ==
                std::ranges::count(plan_.states.states, HONE_CACHE, &hone_state::space),
            "an append must be the output of a state");
  }

  /// The value that chooses among the versions of a function, and those.
  const std::pair<int, std::vector<FunctionRef>>& choiceFor(const FunctionRef& function) {
    const auto [entry, isNew] = choices_.try_emplace(canonicalText(*function, TextDetail::Scalars));
    auto& [value, versions] = entry->second;
    if (isNew) versions = versionsOf(function);
    if (isNew && count(versions) > 1) value = plan_.values.add(VersionChoice{versions});
    return entry->second;
  }

  void planCall(NodeId id) {
    const auto& [choice, versions] = choiceFor(graph_[id].function);
    std::vector<const ScheduledKernel*> kernels;
    int64_t scratchBytes = 0;
    for (const FunctionRef& version : versions) {
      const CompiledKernel& code = kernels.emplace_back(&kernelFor_(*version))->compiled;
      scratchBytes = std::max(
          scratchBytes, code.sharedBytes + (options_.holdsOwnScratch ? code.privateBytes : 0));
    }
    const hone_operand scratch = allocateFor(id, scratchBytes);
    for (int version = 0; version < count(kernels); ++version) {
      PlannedCall call = callOf(id, *kernels[version]);
      call.scratch = scratch;
      call.own = static_cast<int64_t>(scratch.at) + kernels[version]->compiled.sharedBytes;
      call.choice = choice;
      call.version = version;
      plan_.calls.push_back(std::move(call));
    }
    releaseAfter(id, scratch);
  }

  int numberOf(const CompiledKernel& code) {
    const auto [number, isNew] = numbers_.try_emplace(&code, count(plan_.kernels));
    if (isNew) plan_.kernels.push_back(&code);
    for (const std::string& feature : code.features) {
      if (!contains(plan_.features, feature)) plan_.features.push_back(feature);
    }
    return number->second;
  }

  PlannedCall callOf(NodeId id, const ScheduledKernel& kernel) {
    const Node& node = graph_[id];
    const Program& program = kernel.schedule.program;
    std::vector<NodeId> activations = node.inputs;
    std::erase_if(activations, [&](NodeId input) { return graph_[input].isConstant(); });
    const std::vector<Tensor> operands = operandsOf(*node.function, constantsOf(graph_, node));
    std::vector<Tensor> values = bindOperands(program, operands);
    std::vector<int> inputStages = program.operands();
    std::erase_if(inputStages,
                  [&](int stage) { return program[stage].source != Stage::Source::Input; });

    PlannedCall call{.node = id, .kernel = numberOf(kernel.compiled)};
    for (const int stage : kernel.arguments) {
      if (stage == program.output()) {
        call.operands.push_back(places_[id]);
      } else if (const auto input = std::ranges::find(inputStages, stage);
                 input != inputStages.end()) {
        call.operands.push_back(places_[activations[input - inputStages.begin()]]);
      } else {
        call.operands.push_back(constants_.pack(kernel.schedule, stage, operands, values));
      }
    }
    if (!kernel.compiled.extents.empty())
      call.operands.push_back(valuesOperand(kernel.compiled.extents));
    Dims jobs;
    for (const CompiledPhase& phase : kernel.compiled.phases) jobs.push_back(phase.jobs);
    if (jobs.varies()) call.jobs = plan_.values.addOnce(jobs);
    return call;
  }

  hone_operand valuesOperand(const Dims& dims) {
    return {HONE_VALUES, static_cast<size_t>(plan_.values.addOnce(dims))};
  }

  void planCheck(NodeId id) {
    const Node& node = graph_[id];
    const PlannedCheck& check = plan_.checks.emplace_back(
        PlannedCheck{fmt::format("{}check{}", options_.externalPrefix, plan_.checks.size()),
                     node.name, graph_[node.inputs[0]].type, rangeOfCheck(node.attrs)});
    planExternalCall(id, check.symbol, 0);
    if (!check.varies()) return;
    Dims sizes = check.range.extents;
    sizes.insert(sizes.begin(), check.indices.dims().product());
    plan_.calls.back().operands.push_back(valuesOperand(sizes));
  }

  void planExternalCall(NodeId id, const std::string& symbol, int64_t scratchBytes) {
    PlannedCall call{.node = id, .scratch = allocateFor(id, scratchBytes), .external = symbol};
    call.own = static_cast<int64_t>(call.scratch.at) + scratchBytes;
    for (const NodeId input : graph_[id].inputs) {
      call.operands.push_back(
          graph_[input].isConstant()
              ? hone_operand{HONE_CONSTANT,
                             static_cast<size_t>(constants_.writer().add(graph_[input].data))}
              : places_[input]);
    }
    call.operands.push_back(places_[id]);
    releaseAfter(id, call.scratch);
    plan_.calls.push_back(std::move(call));
  }

  /// Returns the place of the call's scratch.
  hone_operand allocateFor(NodeId id, int64_t scratchBytes) {
    if (places_[id].space == HONE_WORKSPACE)
      places_[id] = workspace_.allocate(bytesOf(graph_[id].type));
    return workspace_.allocateScratch(scratchBytes);
  }

  void releaseAfter(NodeId id, const hone_operand& scratch) {
    workspace_.releaseScratch(scratch);
    for (const NodeId input : graph_[id].inputs) {
      const NodeId owner = ownerOf(input);
      const bool isHeld = !graph_[owner].isConstant() && graph_[owner].type.elements() > 0 &&
                          places_[owner].space == HONE_WORKSPACE;
      if (--usesLeft_[owner] == 0 && isHeld) workspace_.release(places_[owner]);
    }
  }

  const IrModule& module_;
  const Graph& graph_;
  const KernelSource& kernelFor_;
  const PlanOptions& options_;
  ConstantPacker& constants_;
  ModelPlan plan_;
  Workspace workspace_;
  std::vector<int> usesLeft_;
  std::vector<hone_operand> places_;
  std::map<const CompiledKernel*, int> numbers_;
  std::map<std::string, std::pair<int, std::vector<FunctionRef>>> choices_;
};

}  // namespace

std::vector<ModelPlan> planModel(const IrModule& module, const std::vector<PlanVariant>& variants,
                                 const PlanOptions& options) {
  ConstantWriter writer(options.constantsPath, variants.at(0).target.constantAlignment);
  ConstantPacker constants(writer);
  std::vector<ModelPlan> plans;
  plans.reserve(variants.size());
  for (const PlanVariant& variant : variants)
    plans.push_back(Planner(module, variant, options, constants).run());
  const std::string header = writer.finish();
  const uint64_t checksum = checksumOfParams(options.constantsPath);
  for (ModelPlan& plan : plans) {
    plan.constantBytes = writer.size();
    plan.paramsHeader = header;
    plan.paramsChecksum = checksum;
  }
  return plans;
}

}  // namespace hone
