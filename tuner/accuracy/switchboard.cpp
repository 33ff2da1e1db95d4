#include "tuner/accuracy/switchboard.h"

#include <dlfcn.h>

#include <cmath>

#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/package/linker.h"
#include "compiler/package/module.h"
#include "compiler/schedule/stored_constants.h"
#include "compiler/support/files.h"
#include "compiler/support/relative_error.h"
#include "tuner/accuracy/on_all_cores.h"

namespace hone {
namespace {

/// Here a cache is copied with its new rows, as any other tensors would be.
std::shared_ptr<const Graph> joining(const Graph& fused, NodeId append) {
  Graph function;
  std::vector<NodeId> parts;
  for (const NodeId input : fused[append].inputs)
    parts.push_back(function.addInput("", fused[input].type));
  function.addOutput("", addOp(function, "concat", parts, {{"axis", {0}}}));
  return std::make_shared<const Graph>(std::move(function));
}

}  // namespace

std::vector<Switchboard::Call> Switchboard::callsOf(const Graph& fused,
                                                    const std::vector<Layer>& layers,
                                                    std::vector<int>& outputs) {
  std::map<NodeId, Call> byNode;
  for (NodeId id = 0; id < fused.size(); ++id) {
    const bool runs = fused[id].kind == Node::Kind::Call && fused[id].type.elements() > 0;
    const bool isRoutine = fused[id].kind == Node::Kind::Routine;
    if (!runs && !isRoutine && fused[id].op != "append") continue;
    Call& call = byNode[id] = {id, fused[id].inputs, id};
    if (!isRoutine) call.options.push_back({runs ? fused[id].function : joining(fused, id)});
    for (NodeId& input : call.inputs) {
      while (fused[input].op == "reshape") input = fused[input].inputs[0];
    }
  }
  for (int layer = 0; layer < count(layers); ++layer) {
    Call& call = byNode.at(layers[layer].call);
    call.layer = layer;
    for (const ArithmeticOption& option : std::span(layers[layer].options).subspan(1))
      call.options.push_back({option.function});
  }
  std::vector<Call> calls;
  calls.reserve(byNode.size());
  for (const auto& [id, call] : byNode) calls.push_back(call);
  int nextSlot = fused.size();
  for (const auto& [outer, inner] : floatOutputsOf(fused)) {
    outputs.push_back(inner == kNoNode ? outer : nextSlot++);
    if (inner == kNoNode) continue;
    Call& cut = calls.emplace_back(byNode.at(outer));
    cut.slot = outputs.back();
    for (Option& chosen : cut.options)
      chosen.function = std::make_shared<const Graph>(cutAt(*chosen.function, inner));
  }
  return calls;
}

std::vector<std::shared_ptr<const Graph>> Switchboard::functionsOf(
    const Graph& fused, const std::vector<Layer>& layers) {
  std::vector<int> outputs;
  std::vector<std::shared_ptr<const Graph>> functions;
  for (const Call& call : callsOf(fused, layers, outputs)) {
    for (const Option& chosen : call.options) functions.push_back(chosen.function);
  }
  return functions;
}

Switchboard::Switchboard(const Graph& fused, const std::vector<Layer>& layers,
                         const KernelSet& kernels, const std::function<void()>& poll)
    : fused_(fused),
      calls_(callsOf(fused, layers, outputs_)),
      lastReaders_(fused.size() + outputs_.size()) {
  PackageMember library("kernels", linkKernelsForHost(kernels.code(), kernels.target()));
  library_ = openLibrary(library, kernels.target().triple);
  for (int number = 0; number < count(calls_); ++number) {
    for (const NodeId input : calls_[number].inputs) lastReaders_[input] = number;
    for (Option& chosen : calls_[number].options) {
      chosen.built = &kernels[*chosen.function];
      const CompiledKernel& code = chosen.built->code;
      sharedBytes_ = std::max(sharedBytes_, code.sharedBytes);
      ownBytes_ = std::max(ownBytes_, code.privateBytes);
      for (const CompiledPhase& phase : code.phases)
        chosen.phases.push_back(
            reinterpret_cast<hone_job_function>(dlsym(library_.get(), phase.symbol.c_str())));
    }
  }
  for (const int slot : outputs_) lastReaders_[slot] = count(calls_);
  supplyAll(poll);
}

/// The steps of an unrolled loop share their weights, which are then packed once.
void Switchboard::supplyAll(const std::function<void()>& poll) {
  std::map<std::vector<const void*>, const Option*> firstUsers;
  std::vector<std::pair<const Node*, Option*>> packers;
  std::vector<std::pair<const Option*, Option*>> sharers;
  for (Call& call : calls_) {
    const Node& node = fused_[call.node];
    for (Option& chosen : call.options) {
      const Program& program = chosen.built->schedule.program;
      std::vector<int> slotOfStage(program.size(), -1);
      auto input = call.inputs.begin();
      for (const int stage : program.operands()) {
        if (program[stage].source != Stage::Source::Input) continue;
        while (fused_[*input].isConstant()) ++input;
        slotOfStage[stage] = *input++;
      }
      for (const int stage : chosen.built->kernel.arguments)
        chosen.slots.push_back(slotOfStage[stage]);
      std::vector<const void*> key{chosen.built};
      for (const Tensor& operand : operandsOf(*chosen.function, constantsOf(fused_, node)))
        key.push_back(operand.data<void>());
      const auto [first, isNew] = firstUsers.try_emplace(key, &chosen);
      if (isNew) {
        packers.emplace_back(&node, &chosen);
      } else {
        sharers.emplace_back(first->second, &chosen);
      }
    }
  }
  onAllCores(count(packers), poll, [&](int i) { supply(*packers[i].first, *packers[i].second); });
  for (const auto& [first, chosen] : sharers) chosen->constants = first->constants;
}

void Switchboard::supply(const Node& node, Option& chosen) const {
  const Schedule& schedule = chosen.built->schedule;
  const std::vector<int>& arguments = chosen.built->kernel.arguments;
  std::vector<Tensor> values =
      bindOperands(schedule.program, operandsOf(*chosen.function, constantsOf(fused_, node)));
  chosen.constants.resize(arguments.size());
  for (int i = 0; i + 1 < count(arguments); ++i) {
    if (chosen.slots[i] >= 0) continue;
    evaluateStage(schedule.program, arguments[i], values);
    chosen.constants[i] = storedForm(schedule.program, arguments[i],
                                     schedule.nests[arguments[i]].layout, values[arguments[i]]);
  }
}

Switchboard::Scratch Switchboard::makeScratch() const {
  return {Tensor({DType::UInt8, {sharedBytes_}}), Tensor({DType::UInt8, {ownBytes_}})};
}

Tensor Switchboard::runRoutine(const Call& call, const Values& values) const {
  const Node& node = fused_[call.node];
  std::vector<Tensor> operands;
  for (int i = 0; i < count(call.inputs); ++i) {
    const Node& source = fused_[call.inputs[i]];
    operands.push_back((source.isConstant() ? source.data : values[call.inputs[i]])
                           .reshaped(fused_.dims(node.inputs[i]).at(values.point)));
  }
  return evaluateNode(nodeAt(node, values.point), operands);
}

Tensor Switchboard::run(const Call& call, int option, const Values& values,
                        const Scratch& scratch) const {
  if (call.options.empty()) return runRoutine(call, values);
  const Option& chosen = call.options[option];
  const Graph& function = *chosen.function;
  Tensor result(function[function.outputs()[0].node].type.at(values.point));
  std::vector<void*> arguments;
  for (int i = 0; i + 1 < count(chosen.slots); ++i)
    arguments.push_back(
        (chosen.slots[i] < 0 ? chosen.constants[i] : values[chosen.slots[i]]).data<void>());
  arguments.push_back(result.data<void>());
  const CompiledKernel& code = chosen.built->code;
  Shape extents = code.extents.at(values.point);
  arguments.push_back(extents.data());
  for (int phase = 0; phase < count(code.phases); ++phase) {
    for (int64_t job = 0, jobs = code.phases[phase].jobs.at(values.point); job < jobs; ++job)
      chosen.phases[phase](arguments.data(), scratch.shared.data<char>(), scratch.own.data<char>(),
                           job);
  }
  return result;
}

Switchboard::Values Switchboard::start(const Sample& sample) const {
  Values values(lastReaders_.size());
  values.point = sample.point;
  auto input = sample.inputs.begin();
  for (const NodeId id : fused_.inputs()) values[id] = *input++;
  return values;
}

Switchboard::Values Switchboard::runExactly(const Sample& sample) const {
  const Scratch scratch = makeScratch();
  Values values = start(sample);
  for (const Call& call : calls_) values[call.slot] = run(call, 0, values, scratch);
  return values;
}

Switchboard::Values Switchboard::outputsOf(const Values& values) const {
  Values outputs(values.size());
  outputs.point = values.point;
  for (const int slot : outputs_) outputs[slot] = values[slot];
  return outputs;
}

double Switchboard::errorOf(const Picks& picks, Values known, const Values& exact) const {
  const Scratch scratch = makeScratch();
  std::vector<bool> isChanged(known.size());
  for (int number = 0; number < count(calls_); ++number) {
    const Call& call = calls_[number];
    const std::vector<NodeId>& inputs = call.inputs;
    const int option = call.layer < 0 ? 0 : picks[call.layer];
    isChanged[call.slot] =
        option != 0 || std::ranges::any_of(inputs, [&](NodeId id) { return isChanged[id]; });
    if (isChanged[call.slot] || !known[call.slot].defined())
      known[call.slot] = run(call, option, known, scratch);
    for (const NodeId input : inputs) {
      if (lastReaders_[input] == number) known[input] = {};
    }
  }
  double worst = 0;
  for (const int slot : outputs_) worst = std::max(worst, relativeError(known[slot], exact[slot]));
  return worst;
}

double Switchboard::localError(int layer, int option, const Values& exact) const {
  const Scratch scratch = makeScratch();
  // What is cut out of a call comes last, and stands for a result that is no float.
  const auto call = std::ranges::find(calls_.rbegin(), calls_.rend(), layer, &Call::layer);
  return relativeError(run(*call, option, exact, scratch), exact[call->slot]);
}

}  // namespace hone
