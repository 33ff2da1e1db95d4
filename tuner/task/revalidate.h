#pragma once

#include "tuner/task/task_tuner.h"

namespace hone {

/// What measuring the winners of one task again showed.
struct Revalidation {
  std::string problem;  ///< Why it could not be done; if empty, the rest is set.
  int measured = 0;     ///< Schedules, the default among them. 0 if there was nothing to do.
  int failed = 0;
  double speedupBefore = 1;
  double speedup = 1;
};

/// Measures, against the default schedule, the winners of `workload` that this host and code
/// generator have not, and stores the trials. `afresh` takes their own winners too, and replaces
/// them.
Revalidation revalidate(const Workload& workload, Database& database, TuningBench& bench,
                        bool afresh);

}  // namespace hone
