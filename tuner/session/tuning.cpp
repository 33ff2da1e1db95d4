#include "tuner/session/tuning.h"

#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/fleet/roster.h"
#include "tuner/job/final_check.h"
#include "tuner/job/local_crew.h"
#include "tuner/job/rounds.h"
#include "tuner/measure/noise.h"
#include "tuner/measure/smoke_trial.h"
#include "tuner/session/arithmetic_job.h"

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
  constexpr int kOptionsPerTask = 4;
  const Budget& budget = plan.request.budget;
  if (budget.seconds == 0 && budget.deadline == 0) return;
  const double seconds = std::min(budget.seconds > 0 ? budget.seconds : HUGE_VAL,
                                  budget.deadline > 0 ? budget.deadline - unixTime() : HUGE_VAL);
  const int tasks = count(plan.tasks) * (plan.errorBudget ? kOptionsPerTask : 1);
  plan.options.sampling.referenceWork =
      kShareOfBudget * std::max(seconds, 0.0) * kStepsPerSecond / std::max(tasks, 1);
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

/// One job, from its checks to its last write.
class JobRun {
 public:
  explicit JobRun(JobPlan& plan) : plan_(plan), runner_(plan.worker) {
    if (plan.errorBudget) plan.request.settings += arithmetic_.emplace(plan).settings();
    if (plan.fleet != nullptr) {
      roster_.emplace(
          *plan.fleet,
          NodeSetup{plan.target, plan.options.sampling, plan.tuner, plan.worker.memoryBytes},
          plan.options);
    }
    device_ = roster_ ? thisMachine() : checkSetUp(plan, runner_);
    if (roster_) unlikeness_ = whyUnlike(device_, plan.target);
  }

  void run() {
    plan_.request.again = plan_.prepareDatabase() || plan_.request.again;
    Database database(plan_.database, Database::Mode::Write);
    database.setHomeHost(roster_ ? roster_->refereeHost() : device_.host);
    RunningJob job(database, plan_.tasks, plan_.target, plan_.request);
    plan_.onStart(job);
    if (job.start() == RunningJob::Start::Finished) return;
    if (!arithmetic_ || chooseArithmetic(job)) tuneAndCheck(job);
    job.state().finished = !plan_.options.isInterrupted();
    if (!job.state().finished) job.state().stopCause = "interrupted";
    job.save();
  }

 private:
  Runner* timingRunner() { return unlikeness_.empty() ? &runner_ : nullptr; }

  /// Returns whether it was done without an interrupt.
  bool chooseArithmetic(RunningJob& job) try {
    plan_.tasks = arithmetic_->begin(job, timingRunner());
    runner_.restart();
    job.setTasks(plan_.tasks);
    plan_.onTasks(plan_.tasks);
    return true;
  } catch (const Stopped&) {
    if (plan_.options.isInterrupted()) return false;
    abandon(job, "the budget ended before the errors were measured; give a larger one", false);
  } catch (const WorkerUnreachable& error) {
    abandon(job, error.what(), true);
  }

  void prepareCheck(RunningJob& job, std::optional<FinalCheck>& check) const {
    if (plan_.session == nullptr || plan_.tasks.empty() || !unlikeness_.empty()) return;
    const PreparedModel& exact = plan_.session->model();
    attemptCheck(plan_, [&] {
      check.emplace(arithmetic_ ? arithmetic_->planned().model() : exact, job, device_,
                    plan_.worker, plan_.session->prepareSeconds(), arithmetic_ ? &exact : nullptr);
    });
  }

  TuneStatus searchSchedules(RunningJob& job) {
    std::optional<LocalCrew> local;
    Crew& crew = roster_ ? static_cast<Crew&>(*roster_)
                         : local.emplace(plan_.target, plan_.options, runner_);
    TuneStatus status = tuneTasks(plan_.tasks, job, plan_.options, crew);
    // What follows needs the cores and the memory that the nodes hold.
    if (roster_) roster_->dismissAll();
    local.reset();
    runner_.restart();
    return status;
  }

  void tuneAndCheck(RunningJob& job) {
    // A check that is built anew takes only a share of the time that is left.
    constexpr double kReservesForNewCheck = 6;
    const bool choosesAgain = arithmetic_ && arithmetic_->choosesAgain();
    std::optional<FinalCheck> check;
    prepareCheck(job, check);
    const double forCheck = check ? check->reservedSeconds() : 0;
    plan_.options.reservedSeconds =
        kClosingSeconds + (choosesAgain
                               ? arithmetic_->reservedSeconds() + kReservesForNewCheck * forCheck
                               : forCheck);
    const TuneStatus status = searchSchedules(job);
    plan_.onTuned(status);
    judge(status, job, plan_);
    if (choosesAgain && !plan_.options.isInterrupted()) {
      check.reset();
      arithmetic_->chooseAgain(job, timingRunner());
      runner_.restart();
      prepareCheck(job, check);
    }
    if (arithmetic_) plan_.onFront(arithmetic_->front());
    if (!unlikeness_.empty())
      plan_.onRemark(
          fmt::format("The whole model was not timed on the driver, since {}.", unlikeness_));
    if (!check || plan_.options.isInterrupted()) return;
    attemptCheck(plan_, [&] {
      if (const std::optional<PairedTimes> times = check->run(plan_.onRemark))
        plan_.onModelTimes(*times);
    });
  }

  JobPlan& plan_;
  Runner runner_;
  std::optional<ArithmeticJob> arithmetic_;
  std::optional<Roster> roster_;
  Device device_;
  std::string unlikeness_;  ///< Why a fleet's driver cannot time the target's code, if it cannot.
};

}  // namespace

void runJob(JobPlan plan) try {
  fillIn(plan);
  JobRun(plan).run();
} catch (const Stopped&) {
  return;  // It was interrupted before there was anything to save.
}

}  // namespace hone
