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
  double rooflineSeconds = 0;   ///< Of its best kernel, at the measured peak and bandwidths.
  bool exhausted = false;
  bool refined = false;  ///< No step of coordinate descent is left to try.

  double best() const { return history.empty() ? 0 : history.back(); }
};

/// The task to give the next round to: any that has had none, then the one that is expected to
/// take the most off the model's time. Nothing if all are exhausted.
/// A task at its roofline waits for all others, as does a refined one while `refining`.
std::optional<int> nextTask(const std::vector<TaskStatus>& tasks, bool refining = false);

}  // namespace hone
