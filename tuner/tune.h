#pragma once

#include <cmath>
#include <functional>

#include "database/database.h"
#include "extract/tasks.h"
#include "tuner/task_scheduler.h"
#include "tuner/task_tuner.h"

namespace hone {

struct TuneStatus {
  std::vector<TaskStatus> tasks;
  int latest = 0;  ///< The task of the last round.
  int64_t trials = 0;
  std::string latestFailure;

  /// The weighted sum of the tasks' best times now, and after their first round.
  double modelSeconds() const;
  double initialModelSeconds() const;
};

struct TuneOptions {
  int64_t trials = INT64_MAX;
  double seconds = HUGE_VAL;
  double timeout = 10;  ///< For one run of a candidate.
  uint64_t seed = 0;
  StrategyFactory makeStrategy = makeEvolutionarySearch;

  /// Called after each round, once its trials are stored. Returning false ends the job.
  std::function<bool(const TuneStatus&)> onRound;
};

/// Tunes until a budget is spent or the spaces are exhausted, going on from what `database` holds.
TuneStatus tuneTasks(const std::vector<Task>& tasks, const Target& target, Database& database,
                     const TuneOptions& options);

}  // namespace hone
