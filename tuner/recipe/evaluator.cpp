#include "tuner/recipe/evaluator.h"

#include <tbb/parallel_for.h>

#include <atomic>
#include <cmath>
#include <set>
#include <thread>

#include "compiler/ops/op.h"
#include "compiler/passes/decisions.h"
#include "compiler/support/machine.h"
#include "compiler/support/relative_error.h"
#include "tuner/job/model_timer.h"

namespace hone {
namespace {

/// Each has a workspace of its own.
constexpr int kMostCopies = 16;

/// `function` as far as its node `result`. It still takes all its operands.
FunctionRef cutAt(const Graph& function, NodeId result) {
  Graph cut;
  for (const Node& node : function.nodes()) cut.add(node);
  // A stage that only passes its operand on would be no result of a kernel.
  cut.addOutput("", addOp(cut, "copy", {result}));
  return std::make_shared<const Graph>(std::move(cut));
}

/// A graph in which floats that a call keeps to itself have calls of their own, where their error
/// counts: as an output, or as that of a layer whose result is no float32.
struct Exposed {
  Graph graph;
  std::map<NodeId, Switch> switches;
  std::set<NodeId> cuts;
};

Exposed exposeFloats(const IrModule& fused, const std::vector<Layer>& layers) {
  std::map<NodeId, Switch> switches;
  for (int layer = 0; layer < count(layers); ++layer) {
    Switch& own = switches[layers[layer].call] = {layer};
    for (const ArithmeticOption& option : layers[layer].options)
      own.options.push_back(option.function);
  }
  std::map<NodeId, std::vector<NodeId>> counted = floatsBehindIntegers(fused);
  Exposed exposed;
  std::vector<NodeId> copies;
  std::vector<NodeId> moreOutputs;
  for (Node node : fused.graph.nodes()) {
    const NodeId id = count(copies);
    for (NodeId& input : node.inputs) input = copies[input];
    copies.push_back(exposed.graph.add(node));
    const bool isLayer = switches.contains(id);
    if (isLayer) exposed.switches[copies[id]] = switches[id];
    std::set<NodeId> floats(counted[id].begin(), counted[id].end());
    if (isLayer && node.type.dtype != DType::Float32)
      std::ranges::copy(lastFloatsIn(*node.function), std::inserter(floats, floats.end()));
    for (const NodeId inner : floats) {
      Node cut = node;
      cut.function = cutAt(*node.function, inner);
      cut.type = (*node.function)[inner].type;
      const NodeId added = *exposed.cuts.insert(exposed.graph.add(std::move(cut))).first;
      if (contains(counted[id], inner)) moreOutputs.push_back(added);
      if (!isLayer) continue;
      for (FunctionRef& option : (exposed.switches[added] = switches[id]).options)
        option = cutAt(*option, inner);
    }
  }
  for (Output output : fused.graph.outputs()) {
    output.node = copies[output.node];
    exposed.graph.addOutput(std::move(output));
  }
  for (const NodeId output : moreOutputs) exposed.graph.addOutput("floats", output);
  return exposed;
}

std::vector<Task> tasksToBuild(const Graph& graph, const Instrumentation& instrumentation) {
  std::map<std::string, FunctionRef> functions;
  const auto add = [&](const FunctionRef& function) {
    functions.try_emplace(workloadKeyOf(*function), function);
  };
  for (const Node& node : graph.nodes()) {
    if (node.kind == Node::Kind::Call && node.type.elements() > 0) add(node.function);
  }
  for (const auto& [call, own] : instrumentation.switches) std::ranges::for_each(own.options, add);
  std::vector<Task> tasks;
  for (const auto& [key, function] : functions) {
    for (const FunctionRef& bucket : bucketsFor(function, instrumentation.runs))
      tasks.push_back({bucket, workloadOf(*bucket)});
  }
  return tasks;
}

bool hasNumbers(const Tensor& output) {
  for (int64_t i = 0; isFloat(output.type().dtype) && i < output.type().elements(); ++i) {
    if (std::isnormal(output.real(i))) return true;
  }
  return false;
}

double worstError(const std::vector<Tensor>& got, const std::vector<Tensor>& want) {
  double worst = 0;
  for (int i = 0; i < count(want); ++i) {
    if (got[i].type() != want[i].type()) return HUGE_VAL;
    if (isFloat(want[i].type().dtype)) worst = std::max(worst, relativeError(got[i], want[i]));
  }
  return worst;
}

}  // namespace

Task taskAt(const FunctionRef& function, const Point& run) {
  const FunctionRef bucket = bucketsFor(function, {run}).back();
  return {bucket, workloadOf(*bucket)};
}

Evaluator::Evaluator(const PreparedModel& fused, const std::vector<Layer>& layers,
                     const std::vector<Sample>& samples, int typical, Database& database,
                     WorkerOptions worker)
    : samples_(samples), mustStop_(worker.mustStop), exactOutputs_(samples.size()) {
  for (const Layer& layer : layers) zeros_.emplace_back(layer.options.size());
  Exposed exposed = exposeFloats(fused.module, layers);
  PreparedModel model = withFixedSeeds(fused);
  model.module.graph = std::move(exposed.graph);
  model.module.executor = model.module.runtime = std::nullopt;
  model.variants.clear();
  const PackageOptions options{.instrumentation = {pointsOf({samples[typical]}), exposed.switches}};
  const Coverage coverage = applyBest(tasksToBuild(model.module.graph, options.instrumentation),
                                      model.target, model.context, {&database, 1});
  BuiltPackage built = buildWith(coverage, model, options, [&] {
    if (mustStop_()) throw Stopped();
  });
  for (const ExecutableCall& call : built.calls)
    origins_.push_back(
        {exposed.cuts.contains(call.node) ? -2 : call.option.site - 1, call.option.number});
  const int copies = worker.isLocal() ? static_cast<int>(usableCores() / model.target.cores) : 1;
  while (width() < std::clamp(copies, 1, kMostCopies))
    copies_.push_back(deploy(built.package, worker));
}

std::vector<Observation> Evaluator::observe(const std::vector<Experiment>& experiments) {
  std::vector<Observation> observations(experiments.size());
  std::atomic<int> next = 0;
  const std::thread::id caller = std::this_thread::get_id();
  const auto work = [&](int copy) {
    for (int i = next++; i < count(experiments); i = next++) {
      if (tbb::is_current_task_group_canceling()) return;
      if (std::this_thread::get_id() == caller && mustStop_()) throw Stopped();
      observations[i] = observe(experiments[i], *copies_[copy]);
    }
  };
  tbb::parallel_for(0, std::min(width(), count(experiments)), work, tbb::simple_partitioner());
  return observations;
}

Observation Evaluator::observe(const Experiment& experiment, DeployedModel& copy) {
  std::vector<hone_site> sites;
  for (const int pick : experiment.picks) sites.push_back({.option = pick});
  Playback playback = copy.play(samples_[experiment.sample], sites);
  Observation seen{.seconds = zeros_, .localVariances = zeros_};
  for (int call = 0; call < count(origins_); ++call) {
    const auto [layer, option] = origins_[call];
    if (layer == -1) seen.otherSeconds += playback.callSeconds[call];
    if (layer >= 0) seen.seconds[layer][option] += playback.callSeconds[call];
  }
  for (int layer = 0; layer < count(sites); ++layer) {
    std::vector<double>& own = seen.localVariances[layer];
    std::copy_n(playback.sites[layer].squared_errors, own.size(), own.begin());
  }
  std::vector<std::vector<Tensor>>& exact = exactOutputs_[experiment.sample];
  for (int run = 0; run < count(exact); ++run)
    seen.errors.push_back(worstError(playback.outputs[run], exact[run]));
  for (const std::vector<Tensor>& outputs : playback.outputs)
    seen.hasNumbers = seen.hasNumbers || std::ranges::any_of(outputs, hasNumbers);
  if (exact.empty() && experiment.picks == Picks(sites.size())) exact = std::move(playback.outputs);
  return seen;
}

}  // namespace hone
