#include "compiler/executable/executable.h"

#include <set>

#include "compiler/executable/lifetimes.h"
#include "compiler/executable/workspace.h"
#include "compiler/loops/interpreter.h"
#include "compiler/ops/control.h"
#include "compiler/ops/index_check.h"
#include "compiler/ops/op.h"
#include "compiler/ops/routines.h"
#include "compiler/schedule/stored_constants.h"
#include "compiler/support/error.h"
#include "compiler/support/paged_storage.h"

namespace hone {
namespace {

/// The numbers that the C function of a step takes; see package/step_source.cpp.
Dims sizesOfStep(const Graph& graph, const Node& node) {
  if (node.kind == Node::Kind::Routine) return sizesOfRoutine(graph, node);
  Dims sizes;
  if (checksIndices(node)) sizes = rangeOfCheck(node.attrs).extents;
  if (node.kind == Node::Kind::Check)
    sizes.insert(sizes.begin(), graph.dims(node.inputs[0]).product());
  for (int i = 1; node.op == "store" && i < count(node.inputs); i += 2)
    sizes.push_back(bytesOf(graph[node.inputs[i]].type));
  if (node.op == "collect") sizes = {bytesOf(graph[node.inputs[1]].type)};
  return sizes;
}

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
    const Layout& layout = schedule.nests[stage].layout;
    const auto [place, isNew] =
        packed_.try_emplace({print(schedule.program, stage), layout, sources});
    if (isNew) {
      evaluateStage(schedule.program, stage, values);
      place->second = writer_.add(storedForm(schedule.program, stage, layout, values[stage]));
      pageOut();
    }
    return {HONE_CONSTANT, static_cast<size_t>(place->second)};
  }

 private:
  ConstantWriter& writer_;
  /// By its definition and the data that it was made of. The slices of a batch, the buckets of a
  /// function and the variants of a target all ask for the same again.
  std::map<std::tuple<std::string, Layout, std::vector<const char*>>, int64_t> packed_;
};

class ExecutableMaker {
 public:
  ExecutableMaker(const IrModule& module, const VariantKernels& variant,
                  const ExecutableOptions& options, ConstantPacker& constants)
      : module_(module),
        graph_(module.graph),
        kernelFor_(variant.kernelFor),
        options_(options),
        constants_(constants),
        executable_{.cpu = variant.target.cpu,
                    .features = variant.target.features,
                    .workspaceAlignment = variant.target.workspaceAlignment,
                    .constantAlignment = variant.target.constantAlignment,
                    .interface = interfaceOf(module),
                    .states = {module, variant.target.workspaceAlignment, constants.writer()}},
        workspace_(executable_.workspaceAlignment,
                   module.ranges.dimensions.empty() ? nullptr : &executable_.values),
        releases_(releasesOf(graph_)),
        cellBytes_(bytesOfCells(graph_)),
        places_(graph_.size(), {HONE_WORKSPACE, 0}) {}

  Executable run() && {
    addFirstValues();
    placeInterface();
    std::vector<int> firstCalls;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      firstCalls.push_back(count(executable_.calls));
      options_.instrumentation.onNode(id);
      addNode(id);
      for (const NodeId owner : releases_[id]) {
        if (held_.contains(owner)) workspace_.release(places_[owner]);
      }
    }
    firstCalls.push_back(count(executable_.calls));
    for (const auto& [from, to] : jumpsOf(graph_))
      executable_.calls[firstCalls[from]].jump = firstCalls[to + 1];
    // The system may refuse AMX, so only a model that uses it asks.
    std::erase_if(executable_.features, [&](const std::string& feature) {
      const auto needsIt = [&](const CompiledKernel* code) {
        return contains(code->features, feature);
      };
      return isAmx(feature) && std::ranges::none_of(executable_.kernels, needsIt);
    });
    executable_.workspaceBytes = workspace_.finish();
    executable_.workspaceEnd = workspace_.end();
    return std::move(executable_);
  }

 private:
  void addNode(NodeId id) {
    const Node& node = graph_[id];
    if (node.kind == Node::Kind::External)
      addExternalCall(id, options_.externalPrefix + node.name, node.attrs.at("scratch")[0]);
    if (isStep(node)) addStep(id);
    if (node.kind == Node::Kind::Call && node.type.elements() > 0) addCall(id);
    if (node.op == "cell") allocate(id, cellBytes_[id]);
    if (isPlacement(node) || node.op == "load") places_[id] = places_[node.inputs[0]];
  }

  /// The executor expects these in this order.
  void addFirstValues() {
    for (const SymbolSource& source : executable_.interface.symbols)
      executable_.values.add(source.next.value_or(-1));
    for (const NamedType& output : executable_.interface.outputs) {
      for (const Dim& dim : output.type.dims()) executable_.values.add(dim);
    }
  }

  void placeInterface() {
    const std::vector<NodeId> inputs = graph_.inputs();
    size_t position = 0;
    for (const int input : executable_.interface.inputPositions)
      places_[inputs[input]] = {HONE_INPUT, position++};
    position = 0;
    for (const int output : executable_.interface.outputPositions)
      places_[graph_.outputs()[output].node] = {HONE_OUTPUT, position++};
    for (int i = 0; i < count(module_.states); ++i) {
      const hone_state& place = executable_.states.states[i];
      const NodeId input = inputs[module_.states[i].input];
      const NodeId output = graph_.outputs()[module_.states[i].output].node;
      places_[input] = {place.space, place.at};
      if (place.space == HONE_STATE) {
        places_[output] = {HONE_NEXT_STATE, place.at};
        continue;
      }
      places_[ownerOf(graph_, graph_[output].inputs[1])] = {
          HONE_CACHE, place.at, executable_.values.addOnce({bytesOf(graph_[input].type)})};
    }
    require(std::ranges::count(graph_.nodes(), "append", &Node::op) ==
                std::ranges::count(executable_.states.states, HONE_CACHE, &hone_state::space),
            "an append must be the output of the state that it appends to");
    require(std::ranges::count(graph_.outputs(), "append",
                               [&](const Output& output) { return graph_[output.node].op; }) ==
                std::ranges::count(graph_.nodes(), "append", &Node::op),
            "an append is the output of its state alone; give the others a copy");
  }

  /// The value that chooses among the buckets of a function, and those.
  const std::pair<int, std::vector<FunctionRef>>& choiceFor(const FunctionRef& function) {
    const auto [entry, isNew] = choices_.try_emplace(canonicalText(*function, TextDetail::Scalars));
    auto& [value, buckets] = entry->second;
    if (isNew) buckets = bucketsFor(function, options_.instrumentation.runs);
    if (isNew && count(buckets) > 1) value = executable_.values.add(BucketChoice{buckets});
    return entry->second;
  }

  void addCall(NodeId id) {
    const std::map<NodeId, Switch>& switches = options_.instrumentation.switches;
    const Switch own = switches.contains(id) ? switches.at(id) : Switch{-1, {graph_[id]}};
    int64_t scratchBytes = 0;
    for (const Node& option : own.options) {
      for (const FunctionRef& bucket : choiceFor(option.function).second) {
        const CompiledKernel& code = kernelFor_(*bucket).compiled;
        scratchBytes = std::max(
            scratchBytes, code.sharedBytes + (options_.holdsOwnScratch ? code.privateBytes : 0));
      }
    }
    // Several options may run on the same operands.
    if (own.site < 0) overwriteOperand(id);
    const hone_operand scratch = allocateFor(id, scratchBytes);
    for (int option = 0; option < count(own.options); ++option) {
      const auto& [choice, buckets] = choiceFor(own.options[option].function);
      for (int bucket = 0; bucket < count(buckets); ++bucket) {
        const ScheduledKernel& kernel = kernelFor_(*buckets[bucket]);
        ExecutableCall call = callOf(id, own.options[option], kernel);
        call.scratch = scratch;
        call.own = static_cast<int64_t>(scratch.at) + kernel.compiled.sharedBytes;
        call.choice = choice;
        call.bucket = bucket;
        call.function = buckets[bucket];
        if (own.site >= 0) call.option = optionAt(own.site, option, graph_[id].type, kernel);
        executable_.calls.push_back(std::move(call));
      }
    }
    workspace_.releaseScratch(scratch);
  }

  /// The node that each input stage of a kernel reads.
  std::map<int, NodeId> activationsOf(const Node& call, const Program& program) const {
    std::map<int, NodeId> activations;
    auto input = call.inputs.begin();
    for (const int stage : program.operands()) {
      if (program[stage].source != Stage::Source::Input) continue;
      while (graph_[*input].isConstant()) ++input;
      activations[stage] = *input++;
    }
    return activations;
  }

  /// Gives a call the place of an operand that dies with it, if all its kernels allow that. Its
  /// stores then hit the cache lines that it has just read.
  void overwriteOperand(NodeId id) {
    const Node& call = graph_[id];
    const auto isTaken = [&](NodeId owner) {
      const auto allows = [&](const FunctionRef& bucket) {
        const ScheduledKernel& kernel = kernelFor_(*bucket);
        return std::ranges::all_of(activationsOf(call, kernel.schedule.program),
                                   [&](const auto& read) {
                                     return ownerOf(graph_, read.second) != owner ||
                                            contains(kernel.overwritable, read.first);
                                   });
      };
      return held_.contains(owner) && graph_[owner].kind == Node::Kind::Call &&
             bytesOf(graph_[owner].type) == bytesOf(call.type) &&
             std::ranges::all_of(choiceFor(call.function).second, allows);
    };
    const auto owner = std::ranges::find_if(releases_[id], isTaken);
    if (places_[id].space != HONE_WORKSPACE || owner == releases_[id].end()) return;
    places_[id] = places_[*owner];
    held_.erase(*owner);
    held_.insert(id);
  }

  hone_option optionAt(int site, int number, const TensorType& result,
                       const ScheduledKernel& kernel) {
    const Dim floats = result.dtype == DType::Float32 ? result.dims().product() : 0;
    return {site + 1, number, count(kernel.arguments) - 1, floats.capacity(),
            floats.varies() ? executable_.values.addOnce({floats}) : 0};
  }

  int numberOf(const CompiledKernel& code) {
    const auto [number, isNew] = numbers_.try_emplace(&code, count(executable_.kernels));
    if (isNew) executable_.kernels.push_back(&code);
    return number->second;
  }

  ExecutableCall callOf(NodeId id, const Node& node, const ScheduledKernel& kernel) {
    const Program& program = kernel.schedule.program;
    const std::map<int, NodeId> activations = activationsOf(node, program);
    const std::vector<Tensor> operands = operandsOf(*node.function, constantsOf(graph_, node));
    std::vector<Tensor> values = bindOperands(program, operands);

    ExecutableCall call{.node = id, .kernel = numberOf(kernel.compiled)};
    for (const int stage : kernel.arguments) {
      if (stage == program.output()) {
        call.operands.push_back(places_[id]);
      } else if (activations.contains(stage)) {
        call.operands.push_back(places_[activations.at(stage)]);
      } else {
        call.operands.push_back(constants_.pack(kernel.schedule, stage, operands, values));
      }
    }
    if (!kernel.compiled.extents.empty())
      call.operands.push_back(valuesOperand(kernel.compiled.extents));
    Dims jobs;
    for (const CompiledPhase& phase : kernel.compiled.phases) jobs.push_back(phase.jobs);
    if (jobs.varies()) call.jobs = executable_.values.addOnce(jobs);
    return call;
  }

  hone_operand valuesOperand(const Dims& dims) {
    return {HONE_VALUES, static_cast<size_t>(executable_.values.addOnce(dims))};
  }

  void addStep(NodeId id) {
    const Node& node = graph_[id];
    const HostStep& step = executable_.steps.emplace_back(
        HostStep{fmt::format("{}step{}", options_.externalPrefix, executable_.steps.size()), node,
                 node.inputs.empty() ? DType::Bool : graph_[node.inputs[0]].type.dtype,
                 sizesOfStep(graph_, node)});
    const bool isRoutine = node.kind == Node::Kind::Routine;
    addExternalCall(id, step.symbol,
                    isRoutine ? findRoutine(node.op).scratchBytes(step.sizes.capacities()) : 0);
    if (step.sizes.varies()) executable_.calls.back().operands.push_back(valuesOperand(step.sizes));
    if (!isCheckpoint(node)) return;
    executable_.checkpoints.push_back(node.op == "measure" ? std::optional(symbolSetBy(node))
                                                           : std::nullopt);
    if (!module_.ranges.dimensions.empty())
      executable_.calls.back().checkpoint = count(executable_.checkpoints);
  }

  void addExternalCall(NodeId id, const std::string& symbol, int64_t scratchBytes) {
    ExecutableCall call{.node = id, .scratch = allocateFor(id, scratchBytes), .external = symbol};
    call.own = static_cast<int64_t>(call.scratch.at) + scratchBytes;
    for (const NodeId input : graph_[id].inputs) {
      call.operands.push_back(
          graph_[input].isConstant()
              ? hone_operand{HONE_CONSTANT,
                             static_cast<size_t>(constants_.writer().add(graph_[input].data))}
              : places_[input]);
    }
    call.operands.push_back(places_[id]);
    workspace_.releaseScratch(call.scratch);
    executable_.calls.push_back(std::move(call));
  }

  /// A data-dependent extent must move no tensor, so such a size counts at its bound.
  void allocate(NodeId id, const Dim& bytes) {
    const bool isLate = isDataDependent(bytes, module_.ranges.dimensions);
    places_[id] = workspace_.allocate(isLate ? bytes.capacity() : bytes);
    held_.insert(id);
  }

  /// Returns the place of the call's scratch.
  hone_operand allocateFor(NodeId id, int64_t scratchBytes) {
    if (places_[id].space == HONE_WORKSPACE && graph_[id].type.elements() > 0 &&
        !held_.contains(id))
      allocate(id, bytesOf(graph_[id].type));
    return workspace_.allocateScratch(scratchBytes);
  }

  const IrModule& module_;
  const Graph& graph_;
  const KernelSource& kernelFor_;
  const ExecutableOptions& options_;
  ConstantPacker& constants_;
  Executable executable_;
  Workspace workspace_;
  std::vector<std::vector<NodeId>> releases_;
  std::map<NodeId, Dim> cellBytes_;
  std::set<NodeId> held_;  ///< Those that have a place in the workspace.
  std::vector<hone_operand> places_;
  std::map<const CompiledKernel*, int> numbers_;
  std::map<std::string, std::pair<int, std::vector<FunctionRef>>> choices_;
};

}  // namespace

std::vector<Executable> makeExecutables(const IrModule& module,
                                        const std::vector<VariantKernels>& variants,
                                        const ExecutableOptions& options) {
  ConstantWriter writer(options.params, variants.at(0).target.constantAlignment);
  ConstantPacker constants(writer);
  std::vector<Executable> executables;
  executables.reserve(variants.size());
  for (const VariantKernels& variant : variants)
    executables.push_back(ExecutableMaker(module, variant, options, constants).run());
  const std::string header = writer.finish();
  const uint64_t checksum = checksumOfParams(options.params);
  for (Executable& executable : executables) {
    executable.constantBytes = writer.size();
    executable.constants = writer.stored();
    executable.paramsHeader = header;
    executable.paramsChecksum = checksum;
  }
  return executables;
}

}  // namespace hone
