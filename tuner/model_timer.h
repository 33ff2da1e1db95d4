#pragma once

#include <functional>

#include "compiler/runtime/module.h"
#include "tuner/apply/apply_best.h"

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
};

/// Times a whole model, which shows what the sum of its kernels cannot: their effect on each other.
class ModelTimer {
 public:
  /// Whether it can be built and run on this machine.
  static bool canTime(const PreparedModel& model);

  /// Builds and runs the model that others are compared with. `model` must outlive this object.
  ModelTimer(const PreparedModel& model, const Coverage& before);

  /// About how long compare() will take.
  double expectedSeconds() const { return expectedSeconds_; }

  /// Builds the model with `after`, and runs the two in turn. `mustStop` cuts the pairs short.
  ModelTimes compare(const Coverage& after, const std::function<bool()>& mustStop);

 private:
  Module build(const Coverage& coverage) const;
  void time(Module& module, ModelTimes& times, std::vector<double> PairedTimes::* side) const;

  const PreparedModel& model_;
  double expectedSeconds_ = 0;
  std::vector<std::string> callKeys_;
  std::optional<Module> before_;
  std::vector<Tensor> inputs_;
};

}  // namespace hone
