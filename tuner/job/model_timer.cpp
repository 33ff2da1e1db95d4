#include "tuner/job/model_timer.h"

#include <cmath>

#include "compiler/ops/control.h"
#include "compiler/passes/passes.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/random.h"
#include "tuner/job/usage.h"

namespace hone {
namespace {

constexpr int kPairs = 11;

/// A sample spans at least this long, so that the other model's threads have gone to sleep.
constexpr double kModelSampleSeconds = 0.01;
constexpr double kMostRunsPerSample = 2000;

/// Every call stays, even one whose result only a check reads.
Graph withIdleChecks(const Graph& checked) {
  Graph graph;
  for (const Node& node : checked.nodes()) {
    if (node.kind == Node::Kind::Check) graph.addConstant(Tensor(node.type));
    if (node.kind != Node::Kind::Check) graph.add(node);
  }
  for (const Output& output : checked.outputs()) graph.addOutput(output);
  return graph;
}

}  // namespace

PreparedModel withFixedSeeds(PreparedModel model) {
  for (State& state : model.module.states) state.role = HONE_DATA;
  return model;
}

std::vector<double> PairedTimes::speedups() const {
  std::vector<double> ratios(after.size());
  std::ranges::transform(before, after, ratios.begin(),
                         [](double a, double b) { return a / std::max(b, 1e-12); });
  return ratios;
}

bool PairedTimes::isClearlySlower() const {
  constexpr double kNoise = 0.02;
  const std::vector<double> ratios = speedups();
  return count(ratios) == kPairs && median(ratios) < 1 - kNoise &&
         std::ranges::count_if(ratios, [](double ratio) { return ratio >= 1; }) <= 1;
}

bool ModelTimer::canTime(const PreparedModel& model, const Device& device) {
  return model.module.modules.empty() && whyCannotTime(device, model.target).empty();
}

std::vector<double> TimedBuild::timesOf(const std::function<bool(int call)>& counts) const {
  std::vector<double> sums;
  for (int call = 0; call < count(calls); ++call) {
    if (!counts(call)) continue;
    sums.resize(whole.size());
    std::ranges::transform(sums, calls[call], sums.begin(), std::plus());
  }
  return sums;
}

std::vector<double> TimedBuild::timesOf(const std::string& workloadKey) const {
  return timesOf([&](int call) { return callKeys[call] == workloadKey; });
}

Point ModelTimer::runOf(const PreparedModel& model) const {
  Point run = run_.empty() ? typicalRun(model.module, {}) : run_;
  const Interface interface = interfaceOf(model.module);
  for (const auto& [name, symbol, isDataDependent] : model.module.ranges.dimensions) {
    if (interface.symbols[symbol.id].isCarried) run[symbol.id] = symbol.range.lowest;
  }
  return run;
}

TimedBuild ModelTimer::build(PreparedModel model, const Coverage& coverage) {
  const Clock::time_point start = Clock::now();
  // Random inputs may well be out of range.
  model.module.graph = withIdleChecks(model.module.graph);
  // Random numbers can decide extents.
  model = withFixedSeeds(std::move(model));
  model.variants.clear();
  const Point run = runOf(model);
  PackageOptions options;
  if (!isDataDependent(model.module.graph)) options.instrumentation.runs = {run};
  BuiltPackage made = buildWith(coverage, model, options, [&] {
    if (worker_.mustStop()) throw Stopped();
  });
  TimedBuild built{deploy(made.package, worker_, outputs_)};
  const Manifest& manifest = built.deployed->manifest();
  Random random(0);
  while (inputs_.size() < manifest.inputs.size())
    inputs_.push_back(Tensor::random(manifest.inputs[inputs_.size()].type.at(run), random));
  outputs_ = built.deployed->run(inputs_);
  buildSeconds_ = std::max(buildSeconds_, secondsSince(start));
  const auto [seconds, callSeconds] = built.deployed->time(1, 1, true)[0];
  for (const ExecutableCall& call : made.calls) {
    const bool hasRun = call.function && callSeconds[built.callKeys.size()] > 0;
    built.callKeys.push_back(hasRun ? workloadKeyOf(*call.function) : "");
    built.callNodes.push_back(call.node);
  }
  if (runsPerSample_ == 0) {
    runsPerSample_ =
        static_cast<int>(std::min(std::ceil(kModelSampleSeconds / seconds), kMostRunsPerSample));
    sampleSeconds_ = runsPerSample_ * seconds;
  }
  return built;
}

bool ModelTimer::time(const std::vector<TimedBuild*>& builds,
                      const std::function<bool()>& mustStop) const {
  for (TimedBuild* built : builds) {
    built->whole.clear();
    built->calls.assign(built->callKeys.size(), {});
  }
  int lap = 0;
  for (; lap < kPairs && !mustStop(); ++lap) {
    for (TimedBuild* built : builds) {
      const std::vector<RunTime> runs = built->deployed->time(runsPerSample_, 1, true);
      const auto medianOf = [&](const auto& part) {
        std::vector<double> seconds(runs.size());
        std::ranges::transform(runs, seconds.begin(), part);
        return median(seconds);
      };
      built->whole.push_back(medianOf(&RunTime::seconds));
      for (int call = 0; call < count(built->calls); ++call)
        built->calls[call].push_back(
            medianOf([call](const RunTime& run) { return run.calls[call]; }));
    }
  }
  return lap > 0;
}

double ModelTimer::secondsFor(int built, int timed) const {
  constexpr double kMargin = 1.3;
  return kMargin * (built * buildSeconds_ + timed * kPairs * sampleSeconds_);
}

}  // namespace hone
