#pragma once

#include <climits>
#include <functional>

#include "tuner/apply/apply_best.h"
#include "tuner/device/deployed_model.h"

namespace hone {

/// A tuned build counts as this many untuned ones, since its weights take longer to transform.
constexpr int kTunedBuild = 2;

/// Seconds of two builds of something. The two lists are paired as they were interleaved.
struct PairedTimes {
  std::vector<double> before;
  std::vector<double> after;

  std::vector<double> speedups() const;
  double speedup() const { return median(speedups()); }

  /// Whether `after` lost all pairs but one at most, and typically by more than noise.
  bool isClearlySlower() const;
  bool isClearlyFaster() const { return PairedTimes{after, before}.isClearlySlower(); }
};

/// A model that is ready to be timed, with its seconds in each lap of the latest timing.
struct TimedBuild {
  std::unique_ptr<DeployedModel> deployed;
  std::vector<std::string> callKeys;  ///< The workload of each call; empty for one that is skipped.
  std::vector<NodeId> callNodes;
  std::vector<double> whole;
  std::vector<std::vector<double>> calls;

  /// The sum of the calls that `counts` in each lap.
  std::vector<double> timesOf(const std::function<bool(int call)>& counts) const;
  /// Empty if no call has this workload.
  std::vector<double> timesOf(const std::string& workloadKey) const;
};

/// With all that is random fixed, so that any two builds and any two objects draw the same numbers.
PreparedModel withFixedSeeds(PreparedModel model);

/// Times whole models, which shows what kernels alone cannot: their effect on each other's caches
/// and threads.
class ModelTimer {
 public:
  /// Whether it can be built here, and run on `device`.
  static bool canTime(const PreparedModel& model, const Device& device);

  /// A model with ranges is timed at `run`, but with empty caches. Without `inputs` for that run,
  /// it gets random ones.
  explicit ModelTimer(WorkerOptions worker = {}, Point run = {}, std::vector<Tensor> inputs = {})
      : worker_(std::move(worker)), run_(std::move(run)), inputs_(std::move(inputs)) {}

  Point runOf(const PreparedModel& model) const;

  /// All the builds of one timer must have the same inputs and outputs.
  TimedBuild build(PreparedModel model, const Coverage& coverage);

  /// Runs the builds in turn, in as many laps as `mustStop` allows. Returns whether there was one.
  bool time(const std::vector<TimedBuild*>& builds, const std::function<bool()>& mustStop) const;

  /// About how long it takes to make some builds and to time some, by those made so far.
  double secondsFor(int built, int timed) const;

  int mostBuilds = INT_MAX;  ///< That there is memory for, beside the untuned one.

 private:
  WorkerOptions worker_;
  Point run_;
  std::vector<Tensor> inputs_;
  /// All builds write to these. Where a buffer lies can change a short model's time by a tenth.
  std::vector<Tensor> outputs_;
  double buildSeconds_ = 0;
  double sampleSeconds_ = 0;
  int runsPerSample_ = 0;
};

}  // namespace hone
