#include "tuner/session/tuning.h"

#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/fleet/roster.h"
#include "tuner/job/final_check.h"
#include "tuner/job/local_crew.h"
#include "tuner/job/rounds.h"
#include "tuner/measure/noise.h"
#include "tuner/measure/smoke_trial.h"

namespace hone {
namespace {

constexpr int64_t kDefaultTrials = 1000;

bool doConstantsFitCache(const std::vector<Task>& tasks, const Target& target) {
  int64_t bytes = 0;
  for (const Task& task : tasks) {
    for (const Tensor& constant : task.constants)
      bytes += constant.defined() ? task.weight * constant.type().bytes() : 0;
  }
  return bytes <= target.l2Bytes;
}

/// Gives the interpreter a small part of a time budget, in equal shares for the tasks.
void limitReferences(JobPlan& plan) {
  constexpr double kShareOfBudget = 0.15;
  constexpr double kStepsPerSecond = 3e8;
  const Budget& budget = plan.request.budget;
  if (budget.seconds == 0 && budget.deadline == 0) return;
  const double seconds = std::min(budget.seconds > 0 ? budget.seconds : HUGE_VAL,
                                  budget.deadline > 0 ? budget.deadline - unixTime() : HUGE_VAL);
  plan.options.sampling.referenceWork =
      kShareOfBudget * std::max(seconds, 0.0) * kStepsPerSecond / std::max(count(plan.tasks), 1);
}

void fillIn(JobPlan& plan) {
  Budget& budget = plan.request.budget;
  if (budget.trials == 0 && budget.seconds == 0 && budget.deadline == 0)
    budget.trials = kDefaultTrials;
  plan.request.settings += fmt::format(" {} {}", plan.options.seed, plan.tuner);
  plan.options.makeStrategy = strategyNamed(plan.tuner);
  plan.options.sampling.areConstantsCached = doConstantsFitCache(
      plan.session != nullptr ? plan.session->tasks() : plan.tasks, plan.target);
  limitReferences(plan);
  plan.worker.mustStop = plan.options.isInterrupted;
  plan.worker.onWarning = plan.options.onWarning;
}

/// Returns the machine that `runner` measures on.
Device checkSetUp(const JobPlan& plan, Runner& runner) {
  Device device = plan.worker.command.empty() ? thisMachine() : runner.device();
  requireMeasurable(plan.target, device);
  const std::string difference = whyUnlike(device, plan.target);
  if (!plan.worker.command.empty() && !difference.empty()) {
    plan.options.onWarning(fmt::format("{} can run the target's code, but {}; its own is \"{}\"",
                                       quote(device.host), difference, targetTextFor(device)));
  }
  runSmokeTrial(plan.target, runner);
  return device;
}

/// Stores the cause if that can still be done, and fails with it.
[[noreturn]] void abandon(RunningJob& job, const std::string& cause, bool mayResume) {
  job.state().stopCause = cause;
  job.state().finished = !mayResume;
  [[maybe_unused]] const Result<bool> saved = attempt([&] {
    job.save();
    return true;
  });
  fail("{}{}", cause, mayResume ? ". The same command then resumes the job" : "");
}

void judge(const TuneStatus& status, RunningJob& job, const JobPlan& plan) {
  const bool isInterrupted = plan.options.isInterrupted();
  if (!status.stopCause.empty()) abandon(job, status.stopCause, true);
  if (status.validTasks() == 0 && !status.tasks.empty() && !isInterrupted) {
    abandon(job,
            status.latestFailure.empty()
                ? "no trial was valid, since the budget ended before the first; give a larger one"
                : fmt::format("no trial was valid; {} holds the causes, and the last was {}",
                              job.database().path(), status.latestFailure),
            false);
  }
  if (status.seedsMeasured > 0)
    plan.onRemark(fmt::format("Measured {} seeds from TVM logs.", status.seedsMeasured));
  if (const std::string noise = noiseWarning(job.state()); !noise.empty())
    plan.onRemark(fmt::format("Note: {}.", noise));
  if (!status.latestFailure.empty())
    plan.options.onWarning("some trials failed; the last was " + status.latestFailure);
  if (status.validTasks() < count(status.tasks) && !isInterrupted) {
    plan.options.onWarning(
        fmt::format("this job measured only {} of {} tasks; add --again, or give a larger budget",
                    status.validTasks(), status.tasks.size()));
  } else if (std::ranges::all_of(status.tasks, &TaskStatus::exhausted) && !status.tasks.empty()) {
    plan.onRemark("The search found no more schedules to try.");
  }
}

/// The records are stored by then, so a device that cannot hold or run the whole model costs only
/// the check.
void attemptCheck(const JobPlan& plan, const std::function<void()>& step) {
  try {
    step();
  } catch (const std::runtime_error& error) {
    if (plan.worker.command.empty()) throw;
    plan.options.onWarning(fmt::format("the whole model cannot be timed: {}", error.what()));
  }
}

}  // namespace

void runJob(JobPlan plan) try {
  fillIn(plan);
  Runner runner(plan.worker);
  std::optional<Roster> roster;
  if (plan.fleet != nullptr) {
    roster.emplace(
        *plan.fleet,
        NodeSetup{plan.target, plan.options.sampling, plan.tuner, plan.worker.memoryBytes},
        plan.options);
  }
  const Device device = roster ? thisMachine() : checkSetUp(plan, runner);

  plan.request.again = plan.prepareDatabase() || plan.request.again;
  Database database(plan.database, Database::Mode::Write);
  database.setHomeHost(roster ? roster->refereeHost() : device.host);
  RunningJob job(database, plan.tasks, plan.target, plan.request);
  plan.onStart(job);
  if (job.start() == RunningJob::Start::Finished) return;

  const std::string unlikeness = roster ? whyUnlike(device, plan.target) : "";
  std::optional<FinalCheck> check;
  if (plan.session != nullptr && !plan.tasks.empty() && unlikeness.empty())
    attemptCheck(plan, [&] {
      check.emplace(plan.session->model(), job, device, plan.worker,
                    plan.session->prepareSeconds());
    });
  plan.options.reservedSeconds = (check ? check->reservedSeconds() : 0) + kClosingSeconds;
  std::optional<LocalCrew> local;
  Crew& crew =
      roster ? static_cast<Crew&>(*roster) : local.emplace(plan.target, plan.options, runner);
  const TuneStatus status = tuneTasks(plan.tasks, job, plan.options, crew);
  // The final check needs the cores and the memory that the nodes hold.
  if (roster) roster->dismissAll();
  local.reset();
  runner.restart();
  plan.onTuned(status);
  judge(status, job, plan);

  if (!unlikeness.empty())
    plan.onRemark(
        fmt::format("The whole model was not timed on the driver, since {}.", unlikeness));
  if (check && !plan.options.isInterrupted()) {
    attemptCheck(plan, [&] {
      if (const std::optional<PairedTimes> times = check->run(plan.onRemark))
        plan.onModelTimes(*times);
    });
  }
  job.state().finished = !plan.options.isInterrupted();
  if (!job.state().finished) job.state().stopCause = "interrupted";
  job.save();
} catch (const Stopped&) {
  return;  // It was interrupted before there was anything to save.
}

}  // namespace hone
