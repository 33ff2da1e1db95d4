#pragma once

#include "database/database.h"

namespace hone {

struct TaskOverview {
  Workload workload;
  int weight = 1;
  std::optional<Trial> best;
  std::vector<Tally> tallies;

  int64_t trials() const;
  int64_t failures() const;
  double seconds() const { return best ? weight * best->seconds : 0; }  ///< Of all its calls.
};

/// What a database knows of one list of tasks on one target.
struct Overview {
  Target target;
  std::vector<Job> jobs;  ///< Oldest first. None for tasks whose jobs are not in this database.
  std::vector<TaskOverview> tasks;

  double seconds() const;
  double untunedSeconds() const;

  /// Empty unless the host of the latest job was too noisy for small gains to be found.
  std::string warningOfNoise() const;
};

/// With the trials of this job alone.
Overview overviewOf(Database& database, const Job& job);

/// One for each model and target that was tuned, the latest first, and then the remaining tasks.
std::vector<Overview> overviewsOf(Database& database);

/// As "znver3, 2 cores". It trusts nothing in `target`.
std::string describe(const Target& target);

/// As "8 h 0 min or 1000 trials".
std::string describe(const Budget& budget);

/// One of running, finished, failed and stopped.
std::string_view stateOf(const Job& job, const std::string& database);

}  // namespace hone
