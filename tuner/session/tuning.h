#pragma once

#include "tuner/device/samples.h"
#include "tuner/fleet/fleet.h"
#include "tuner/job/model_timer.h"
#include "tuner/job/options.h"
#include "tuner/job/running_job.h"
#include "tuner/session/session.h"

namespace hone {

/// A job from its smoke trial to its final check, as the command line and the libraries run it.
struct JobSpec {
  std::vector<Task> tasks;
  Target target;
  /// The model that the tasks are of, for the final check. Null if they are of several.
  const Session* session = nullptr;

  /// With one, a job also chooses the arithmetic of each layer. It needs `session`, and samples.
  std::optional<ErrorBudget> errorBudget;
  std::string sampleInputs;     ///< A folder with one .npz file for each run.
  std::vector<Sample> samples;  ///< The job fills in these two.
  Point typicalRun;
  bool isShard = false;  ///< Other jobs tune the rest of the tasks.
  std::string database;
  JobRequest request;  ///< Without any budget, it gets a default number of trials.
  TuneOptions options;
  std::string tuner = "xgb";
  WorkerOptions worker;
  Fleet* fleet = nullptr;  ///< Measures instead of `worker`.

  /// Called once the set-up has proved to work, before the database is opened. Returns whether it
  /// has added anything that a finished job should go on from.
  std::function<bool()> prepareDatabase = [] { return false; };
  std::function<void(RunningJob&)> onStart = [](RunningJob&) {};
  /// With what the search for a recipe is at.
  std::function<void(const std::string&)> onProgress = [](const std::string&) {};
  /// With the tasks that a recipe puts in the place of `tasks`.
  std::function<void(const std::vector<Task>&)> onTasks = [](const std::vector<Task>&) {};
  std::function<void(const TuneStatus&)> onTuned = [](const TuneStatus&) {};
  /// A sentence about the outcome.
  std::function<void(const std::string&)> onRemark = [](const std::string&) {};
  std::function<void(const PairedTimes&)> onModelTimes = [](const PairedTimes&) {};
};

/// Fails if the job breaks or finds nothing. An interrupt is no failure, and leaves it resumable.
void runJob(JobSpec spec);

}  // namespace hone
