#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "costmodel/features.h"

namespace hone {

/// Ranks the candidates of any task. Gradient-boosted trees learn how measurements deviate from
/// the analytic estimate, which therefore ranks alone until there are enough of them.
class CostModel {
 public:
  /// Training takes about this many of the latest measurements.
  static constexpr int kMostSamples = 6000;

  /// `task` groups the measurements whose times compare.
  void add(const std::string& task, const Features& features, double seconds);

  /// Trains afresh if the measurements have grown enough since the last time.
  void update();

  /// Logarithms of run time, up to a constant for each task.
  std::vector<double> predict(const std::vector<const Features*>& candidates) const;

 private:
  struct Sample {
    Features features;
    double seconds = 0;
  };

  void forget();
  void train();

  std::map<std::string, std::deque<Sample>> samples_;
  int size_ = 0;
  int untrained_ = 0;
  std::shared_ptr<void> booster_;
};

}  // namespace hone
