#pragma once

#include <functional>

#include "tuner/apply/apply_best.h"
#include "tuner/device/deployed_model.h"

namespace hone {

/// Seconds of two builds of something. The two lists are paired as they were interleaved.
struct PairedTimes {
  std::vector<double> before;
  std::vector<double> after;

  std::vector<double> speedups() const;

  /// Whether `after` lost all pairs but one at most, and typically by more than noise.
  bool isClearlySlower() const;
};

struct ModelTimes {
  PairedTimes whole;
  std::map<std::string, PairedTimes> tasks;  ///< All the calls of each, by workload key.
  std::vector<double> baseline;              ///< Paired with `whole`, if the timer has one.
};

/// Times a whole model, which shows what the sum of its kernels cannot: their effect on each other.
class ModelTimer {
 public:
  /// Whether it can be built here, and run on `device`.
  static bool canTime(const PreparedModel& model, const Device& device);

  /// Builds and runs the model that others are compared with. `model` must outlive this object.
  ModelTimer(const PreparedModel& model, const Coverage& before, WorkerOptions worker = {});

  /// Builds a further form of the model, with the same inputs, which is then timed as a whole too.
  void addBaseline(PreparedModel model, const Coverage& coverage);

  /// About how long compare() will take.
  double expectedSeconds() const { return expectedSeconds_; }

  /// Builds the model with `after`, and runs the two in turn. `mustStop` cuts the pairs short.
  ModelTimes compare(const Coverage& after, const std::function<bool()>& mustStop);

 private:
  std::unique_ptr<DeployedModel> build(const PreparedModel& model, const Coverage& coverage) const;
  void time(DeployedModel& module, ModelTimes& times,
            std::vector<double> PairedTimes::* side) const;

  PreparedModel model_;
  WorkerOptions worker_;
  double expectedSeconds_ = 0;
  int runsPerSample_ = 1;
  std::vector<std::string> callKeys_;
  std::unique_ptr<DeployedModel> before_;
  std::unique_ptr<DeployedModel> baseline_;
  std::vector<Tensor> inputs_;
};

}  // namespace hone
