#pragma once

#include "tuner/job/crew.h"
#include "tuner/job/options.h"
#include "tuner/job/running_job.h"

namespace hone {

/// Tunes until the budget is spent or the spaces are exhausted, going on from what the database
/// holds. The crew searches and measures. This thread schedules the rounds, and stores each
/// together with the job's state.
TuneStatus tuneTasks(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options,
                     Crew& crew);

}  // namespace hone
