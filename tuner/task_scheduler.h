#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hone {

/// What a job knows of one task.
struct TaskStatus {
  std::string name;
  int weight = 1;
  double flops = 0;
  int trials = 0;  ///< In this job, as are the failures.
  int failures = 0;
  int earlierRounds = 0;        ///< That earlier jobs spent on it.
  std::vector<double> history;  ///< The best seconds after each round of this job; 0 for none.
  bool exhausted = false;

  double best() const { return history.empty() ? 0 : history.back(); }
};

/// The task to give the next round to: any that has had none, then the one that is expected to
/// take the most off the model's time. Nothing if all are exhausted.
std::optional<int> nextTask(const std::vector<TaskStatus>& tasks);

}  // namespace hone
