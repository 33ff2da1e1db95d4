#include "tuner/recipe/evaluator.h"

#include <tbb/parallel_for.h>

#include <atomic>
#include <cmath>
#include <ranges>
#include <thread>

#include "compiler/passes/last_logits.h"
#include "compiler/support/machine.h"
#include "compiler/support/paged_storage.h"
#include "compiler/support/relative_error.h"
#include "tuner/recipe/switched_model.h"

namespace hone {
namespace {

/// Each has a workspace of its own.
constexpr int kMostCopies = 16;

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

std::span<const SampleRun> probedRunsOf(const Sample& sample) {
  return std::span(sample).first(sample[0].tokens > 1 ? 1 : sample.size());
}

std::vector<Point> runsToBuildFor(const Sample& sample) {
  const bool hasOpening = count(sample) > 1 && sample[0].tokens < sample[1].tokens;
  return pointsOf({{sample.begin() + (hasOpening ? 1 : 0), sample.end()}});
}

Task taskAt(const FunctionRef& function, const Point& run) {
  const FunctionRef bucket = bucketsFor(function, {run}).back();
  return {bucket, workloadOf(*bucket)};
}

BuiltPackage buildToMeasure(const PreparedModel& model, const Instrumentation& instrumentation,
                            Database& database, const std::function<bool()>& mustStop) {
  const Coverage coverage = applyBest(tasksToBuild(model.module.graph, instrumentation),
                                      model.target, model.context, {&database, 1});
  return buildWith(coverage, model, {.instrumentation = instrumentation}, [&] {
    if (mustStop()) throw Stopped();
  });
}

double Observation::variance() const {
  return errors.empty() ? divergence.mean() : std::pow(std::ranges::max(errors), 2);
}

BuiltPackage Evaluator::build(const ArithmeticRequest& request) {
  const PreparedModel& fused = request.fused;
  const std::vector<Layer>& layers = request.layers;
  const Sample& typical = samples_[request.typical];
  const auto reportOn = [&](const Graph& graph) {
    return [&](NodeId node) {
      if (mustStop_()) throw Stopped();
      progress_.at(node, graph.size());
    };
  };
  progress_.begin("Preparing every option of every layer");
  const SwitchedModel switched(fused, layers, reportOn(fused.module.graph));
  progress_.begin("Building them");
  BuiltPackage built = buildToMeasure(
      switched.model,
      {runsToBuildFor(typical), switched.switches, reportOn(switched.model.module.graph)},
      request.database, mustStop_);
  for (const Layer& layer : layers) {
    std::ranges::transform(switched.switches.at(switched.copies[layer.call]).options,
                           std::back_inserter(functions_.emplace_back()), &Node::function);
  }
  const std::set<NodeId> real(switched.copies.begin(), switched.copies.end());
  std::set<NodeId> forLastPosition;
  if (fused.context[kLastLogits] != 0 && std::ranges::any_of(typical, &SampleRun::isStep)) {
    for (const NodeId call : callsForLastLogits(fused.module))
      forLastPosition.insert(switched.copies[call]);
  }
  constantEdges_ = {built.constantBytes};
  for (const ExecutableCall& call : built.calls) {
    Origin& origin = origins_.emplace_back(Origin{call.option.site - 1, call.option.number,
                                                  real.contains(call.node),
                                                  !forLastPosition.contains(call.node)});
    for (const hone_operand& operand : call.operands) {
      if (operand.space == HONE_CONSTANT)
        origin.constants.push_back(static_cast<int64_t>(operand.at));
    }
    constantEdges_.insert(origin.constants.begin(), origin.constants.end());
  }
  return built;
}

int64_t Evaluator::bytesOf(const Picks& picks) const {
  std::set<int64_t> offsets;
  for (const Origin& origin : origins_) {
    if (origin.isReal && (origin.layer < 0 || picks[origin.layer] == origin.option))
      offsets.insert(origin.constants.begin(), origin.constants.end());
  }
  int64_t bytes = 0;
  for (const int64_t offset : offsets) {
    const auto end = constantEdges_.upper_bound(offset);
    bytes += end == constantEdges_.end() ? 0 : *end - offset;
  }
  return bytes;
}

Evaluator::Evaluator(const ArithmeticRequest& request, bool measuresDivergence)
    : samples_(request.samples),
      measuresDivergence_(measuresDivergence),
      mustStop_(request.worker.mustStop),
      progress_(request.progress),
      exactOutputs_(samples_.size()) {
  for (const Layer& layer : request.layers) zeros_.emplace_back(layer.options.size());
  BuiltPackage built = build(request);
  const int copies =
      request.worker.isLocal() ? static_cast<int>(usableCores() / request.fused.target.cores) : 1;
  while (width() < std::clamp(copies, 1, kMostCopies))
    copies_.push_back(deploy(built.package, request.worker));
}

std::vector<Observation> Evaluator::observe(const std::vector<Experiment>& experiments) {
  std::vector<Observation> observations(experiments.size());
  std::atomic<int> next = 0;
  const std::thread::id caller = std::this_thread::get_id();
  const auto work = [&](int copy) {
    for (int i = next++; i < count(experiments); i = next++) {
      if (tbb::is_current_task_group_canceling()) return;
      if (std::this_thread::get_id() == caller) {
        if (mustStop_()) throw Stopped();
        progress_.at(i, count(experiments));
      }
      observations[i] = observe(experiments[i], *copies_[copy]);
    }
  };
  tbb::parallel_for(0, std::min(width(), count(experiments)), work, tbb::simple_partitioner());
  return observations;
}

Observation Evaluator::observe(const Experiment& experiment, DeployedModel& copy) {
  std::vector<hone_site> sites;
  for (const int pick : experiment.picks) sites.push_back({.option = pick});
  std::span<const SampleRun> runs = samples_[experiment.sample];
  if (experiment.isProbe) runs = probedRunsOf(samples_[experiment.sample]);
  Playback playback = copy.play(runs, sites);
  Observation seen{.steps = {zeros_}, .runs = {zeros_}, .localVariances = zeros_};
  for (int run = 0; run < count(runs); ++run) {
    CallTimes& times = runs[run].isStep() ? seen.steps : seen.runs;
    for (int call = 0; call < count(origins_); ++call) {
      const Origin& origin = origins_[call];
      if (!origin.isReal || (!origin.takesPrompts && !runs[run].isStep())) continue;
      (origin.layer < 0 ? times.others : times.options[origin.layer][origin.option]) +=
          playback.callSeconds[run][call];
    }
  }
  for (int layer = 0; layer < count(sites); ++layer) {
    std::vector<double>& own = seen.localVariances[layer];
    std::copy_n(playback.sites[layer].squared_errors, own.size(), own.begin());
  }
  std::vector<std::vector<Tensor>>& exact = exactOutputs_[experiment.sample];
  for (std::vector<Tensor>& outputs : playback.outputs) {
    if (measuresDivergence_) outputs.resize(1);
  }
  for (int run = 0; run < std::min(count(exact), count(runs)); ++run) {
    if (measuresDivergence_) seen.divergence.add(playback.outputs[run][0], exact[run][0]);
    if (!measuresDivergence_) seen.errors.push_back(worstError(playback.outputs[run], exact[run]));
  }
  for (const std::vector<Tensor>& outputs : playback.outputs)
    seen.hasNumbers = seen.hasNumbers || std::ranges::any_of(outputs, hasNumbers);
  if (exact.empty() && !experiment.isProbe && experiment.picks == Picks(sites.size())) {
    exact = std::move(playback.outputs);
    for (Tensor& output : exact | std::views::join) output = output.pageable();
  }
  pageOut();
  return seen;
}

}  // namespace hone
