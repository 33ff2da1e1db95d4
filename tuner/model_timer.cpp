#include "tuner/model_timer.h"

#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/random.h"

namespace hone {
namespace {

constexpr int kPairs = 11;

/// A sample spans at least this long, so that the other model's threads have gone to sleep.
constexpr double kSampleSeconds = 0.01;

}  // namespace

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

bool ModelTimer::canTime(const PreparedModel& model) {
  return model.module.modules.empty() && whyHostCannotRun(model.target).empty() &&
         model.target.cores <= usableCores();
}

ModelTimer::ModelTimer(const PreparedModel& model, const Coverage& before) : model_(model) {
  const Clock::time_point start = Clock::now();
  Module& module = before_.emplace(build(before));
  const double buildSeconds = secondsSince(start);
  for (const Node& node : model.module.graph.nodes()) {
    if (node.kind == Node::Kind::Call && node.type.elements() > 0)
      callKeys_.push_back(workloadKeyOf(*node.function));
  }
  invariant(callKeys_.size() == module.manifest().calls.size(),
            "a package has other calls than its graph");
  Random random(0);
  for (const NamedType& input : module.manifest().inputs)
    inputs_.push_back(Tensor::random(input.type, random));
  ModelTimes once;
  time(module, once, &PairedTimes::before);
  expectedSeconds_ =
      buildSeconds + (2 * kPairs + 1) * std::max(once.whole.before[0], kSampleSeconds);
}

Module ModelTimer::build(const Coverage& coverage) const {
  const TempFolder folder;
  buildWith(coverage, model_, {}, folder.path());
  return Module(folder.path());
}

void ModelTimer::time(Module& module, ModelTimes& times,
                      std::vector<double> PairedTimes::* side) const {
  std::vector<double> runs;
  std::vector<std::vector<double>> calls(callKeys_.size());
  std::vector<double> seconds;
  for (const Clock::time_point first = Clock::now();
       secondsSince(first) < kSampleSeconds || runs.empty();) {
    const Clock::time_point start = Clock::now();
    module.run(inputs_, &seconds);
    runs.push_back(secondsSince(start));
    for (int call = 0; call < count(calls); ++call) calls[call].push_back(seconds[call]);
  }
  (times.whole.*side).push_back(median(runs));
  for (int call = 0; call < count(calls); ++call) {
    std::vector<double>& sums = times.tasks[callKeys_[call]].*side;
    sums.resize((times.whole.*side).size());
    sums.back() += median(calls[call]);
  }
}

ModelTimes ModelTimer::compare(const Coverage& after, const std::function<bool()>& mustStop) {
  Module other = build(after);
  other.run(inputs_);
  ModelTimes times;
  for (int pair = 0; pair < kPairs && !mustStop(); ++pair) {
    time(*before_, times, &PairedTimes::before);
    time(other, times, &PairedTimes::after);
  }
  return times;
}

}  // namespace hone
