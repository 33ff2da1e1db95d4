#pragma once

#include <functional>

#include "tuner/running_job.h"
#include "tuner/task_scheduler.h"
#include "tuner/task_tuner.h"

namespace hone {

struct TuneStatus {
  std::vector<TaskStatus> tasks;
  int latest = 0;  ///< The task of the last round.
  int64_t trials = 0;
  double seconds = 0;  ///< Like the trials, of the whole job, with what it spent before it resumed.
  int64_t seedsMeasured = 0;
  std::string latestFailure;
  std::string stopCause;  ///< What broke, if the job could not go on.

  /// The weighted sum of the tasks' best times, and of their default schedules' times.
  double modelSeconds() const;
  double untunedModelSeconds() const;
  int validTasks() const;
};

struct TuneOptions {
  Sampling sampling;
  int earlyStopping = 0;  ///< If above 0, a task ends after this many trials without a gain.

  double reservedSeconds = 0;  ///< Of the budget, for what the caller does afterwards.
  uint64_t seed = 0;
  StrategyFactory makeStrategy = makeEvolutionarySearch;

  std::function<bool()> isInterrupted = [] { return false; };
  /// Called after each round, once its trials are stored.
  std::function<void(const TuneStatus&)> onRound = [](const TuneStatus&) {};
  std::function<void(const std::string&)> onWarning = [](const std::string&) {};
};

/// Tunes until the budget is spent or the spaces are exhausted, going on from what the database
/// holds. Each round is stored together with the job's state.
TuneStatus tuneTasks(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options,
                     Runner& runner);

}  // namespace hone
