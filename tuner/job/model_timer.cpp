#include "tuner/job/model_timer.h"

#include <cmath>

#include "compiler/passes/passes.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/random.h"

namespace hone {
namespace {

constexpr int kPairs = 11;

/// A sample spans at least this long, so that the other model's threads have gone to sleep.
constexpr double kModelSampleSeconds = 0.01;
constexpr double kMostRunsPerSample = 2000;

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

bool ModelTimer::canTime(const PreparedModel& model, const Device& device) {
  return model.module.modules.empty() && whyCannotTime(device, model.target).empty();
}

ModelTimer::ModelTimer(const PreparedModel& model, const Coverage& before, WorkerOptions worker)
    : model_(model), worker_(std::move(worker)) {
  // Random inputs may well be out of range.
  model_.module.graph = removeIndexChecks(model.module.graph, PassContext());
  const Clock::time_point start = Clock::now();
  before_ = build(model_, before);
  for (const Node& node : model_.module.graph.nodes()) {
    if (node.kind == Node::Kind::Call && node.type.elements() > 0)
      callKeys_.push_back(workloadKeyOf(*node.function));
  }
  invariant(callKeys_.size() == before_->manifest().calls.size(),
            "a package has other calls than its graph");
  Random random(0);
  for (const NamedType& input : before_->manifest().inputs)
    inputs_.push_back(Tensor::random(input.type, random));
  before_->run(inputs_);
  const double setUpSeconds = secondsSince(start);
  const double seconds = before_->time(1, 1, true)[0].seconds;
  runsPerSample_ =
      static_cast<int>(std::min(std::ceil(kModelSampleSeconds / seconds), kMostRunsPerSample));
  expectedSeconds_ = setUpSeconds + 2 * kPairs * runsPerSample_ * seconds;
}

void ModelTimer::addBaseline(PreparedModel model, const Coverage& coverage) {
  model.module.graph = removeIndexChecks(model.module.graph, PassContext());
  baseline_ = build(model, coverage);
  baseline_->run(inputs_);
  expectedSeconds_ += kPairs * runsPerSample_ * baseline_->time(1, 1, false)[0].seconds;
}

std::unique_ptr<DeployedModel> ModelTimer::build(const PreparedModel& model,
                                                 const Coverage& coverage) const {
  const TempFolder folder;
  buildWith(coverage, model, {}, folder.path());
  return deploy(folder.path(), worker_);
}

void ModelTimer::time(DeployedModel& module, ModelTimes& times,
                      std::vector<double> PairedTimes::* side) const {
  const std::vector<RunTime> runs = module.time(runsPerSample_, 1, true);
  const auto medianOf = [&](const auto& part) {
    std::vector<double> seconds(runs.size());
    std::ranges::transform(runs, seconds.begin(), part);
    return median(seconds);
  };
  (times.whole.*side).push_back(medianOf(&RunTime::seconds));
  for (int call = 0; call < count(callKeys_); ++call) {
    std::vector<double>& sums = times.tasks[callKeys_[call]].*side;
    sums.resize((times.whole.*side).size());
    sums.back() += medianOf([call](const RunTime& run) { return run.calls[call]; });
  }
}

ModelTimes ModelTimer::compare(const Coverage& after, const std::function<bool()>& mustStop) {
  const std::unique_ptr<DeployedModel> other = build(model_, after);
  other->run(inputs_);
  ModelTimes times;
  for (int pair = 0; pair < kPairs && !mustStop(); ++pair) {
    time(*before_, times, &PairedTimes::before);
    time(*other, times, &PairedTimes::after);
    if (baseline_) times.baseline.push_back(baseline_->time(1, runsPerSample_, false)[0].seconds);
  }
  return times;
}

}  // namespace hone
