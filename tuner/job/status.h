#pragma once

#include <cstdint>

#include "tuner/job/task_scheduler.h"

namespace hone {

struct TuneStatus {
  std::vector<TaskStatus> tasks;
  int latest = 0;  ///< The task of the last round.
  int64_t trials = 0;
  double seconds = 0;  ///< With those before the job resumed, which `trials` counts too.
  int64_t seedsMeasured = 0;
  std::string latestFailure;
  std::string stopCause;  ///< What broke, if the job could not go on.

  /// The weighted sum of the tasks' best times, and of their default schedules' times.
  double modelSeconds() const;
  double untunedModelSeconds() const;
  int validTasks() const;

  /// Whether the tasks that may still gain are a negligible share of the time.
  bool isSettled() const;
};

}  // namespace hone
