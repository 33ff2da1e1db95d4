#include "tuner/session/tuning.h"

#include "compiler/ops/control.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/fleet/roster.h"
#include "tuner/job/final_check.h"
#include "tuner/job/grouping_search.h"
#include "tuner/job/local_crew.h"
#include "tuner/job/rounds.h"
#include "tuner/job/usage.h"
#include "tuner/measure/noise.h"
#include "tuner/measure/smoke_trial.h"
#include "tuner/report/verdict.h"
#include "tuner/session/arithmetic_job.h"

namespace hone {
namespace {

constexpr int64_t kDefaultTrials = 1000;

/// Whether a run of the model leaves the constants of its largest call where that call left them.
bool doConstantsStayCached(const std::vector<Task>& tasks, const Target& target) {
  int64_t all = 0;
  int64_t largest = 0;
  for (const Task& task : tasks) {
    // The buckets of a function count once.
    if (task.function->point != bucketsOf(task.function)[0]->point) continue;
    int64_t bytes = 0;
    for (const Tensor& constant : task.constants)
      bytes += constant.defined() ? constant.type().bytes() : 0;
    all += task.weight * bytes;
    largest = std::max(largest, bytes);
  }
  return all - largest <= target.l2Bytes;
}

/// Gives the interpreter a small part of a time budget, in equal shares for the tasks.
void limitReferences(JobSpec& spec) {
  constexpr double kShareOfBudget = 0.15;
  constexpr double kStepsPerSecond = 3e8;
  constexpr int kOptionsPerTask = 4;
  const Budget& budget = spec.request.budget;
  if (budget.seconds == 0 && budget.deadline == 0) return;
  const double seconds = std::min(budget.seconds > 0 ? budget.seconds : HUGE_VAL,
                                  budget.deadline > 0 ? budget.deadline - unixTime() : HUGE_VAL);
  const int tasks = count(spec.tasks) * (spec.maxError ? kOptionsPerTask : 1);
  spec.options.sampling.referenceWork =
      kShareOfBudget * std::max(seconds, 0.0) * kStepsPerSecond / std::max(tasks, 1);
}

void readSampleInputs(JobSpec& spec) {
  if (spec.sampleInputs.empty()) return;
  require(spec.session != nullptr,
          "sample inputs are for one model; tune the tasks of each in a call of its own");
  const IrModule& module = spec.session->fused().module;
  require(spec.maxError || !module.ranges.dimensions.empty() || isDataDependent(module.graph),
          "--sample-inputs serve to measure an error, or to show common shapes; add --max-error, "
          "such as 3e-3, or give a range with --dim");
  require(!spec.maxError || !isDataDependent(module.graph),
          "--max-error cannot measure a model whose inputs' values decide its branches, loops or "
          "extents; fix those with --input-value, cut them off with --output-names, or use "
          "--precision");
  spec.samples = readSamples(spec.sampleInputs, module);
  if (!spec.maxError) spec.request.settings += " " + hashOf(spec.samples);
}

/// Those of the typical sample, where random ones might take other ways through the model.
std::vector<Tensor> realInputs(const JobSpec& spec) {
  const IrModule& module = spec.session->fused().module;
  const auto sample = std::ranges::find(spec.samples, spec.typicalRun, &Sample::point);
  if (sample == spec.samples.end() || !isDataDependent(module.graph)) return {};
  std::vector<Tensor> inputs;
  for (const int position : interfaceOf(module).inputPositions)
    inputs.push_back(sample->inputs[position]);
  return inputs;
}

std::vector<Point> pointsOf(const std::vector<Sample>& samples) {
  std::vector<Point> points(samples.size());
  std::ranges::transform(samples, points.begin(), &Sample::point);
  return points;
}

/// Directs the search to the buckets that common runs take.
void weighTasks(JobSpec& spec) {
  if (spec.session == nullptr) return;
  spec.options.spareWeights.merge(
      weighBuckets(spec.tasks, spec.typicalRun, pointsOf(spec.samples)));
}

void fillIn(JobSpec& spec) {
  readSampleInputs(spec);
  if (spec.session != nullptr)
    spec.typicalRun = typicalRun(spec.session->fused().module, pointsOf(spec.samples));
  Budget& budget = spec.request.budget;
  if (budget.trials == 0 && budget.seconds == 0 && budget.deadline == 0)
    budget.trials = kDefaultTrials;
  spec.request.settings += fmt::format(" {} {}", spec.options.seed, spec.tuner);
  if (spec.options.usesBudget) spec.request.settings += " whole budget";
  spec.options.makeStrategy = strategyNamed(spec.tuner);
  spec.options.sampling.areConstantsCached = doConstantsStayCached(
      spec.session != nullptr ? spec.session->tasks() : spec.tasks, spec.target);
  limitReferences(spec);
  spec.worker.mustStop = spec.options.isInterrupted;
  spec.worker.onWarning = spec.options.onWarning;
}

/// Returns the machine that `runner` measures on.
Device checkSetUp(const JobSpec& spec, Runner& runner) {
  Device device = spec.worker.command.empty() ? thisMachine() : runner.device();
  requireMeasurable(spec.target, device);
  const std::string difference = whyUnlike(device, spec.target);
  if (!spec.worker.command.empty() && !difference.empty()) {
    spec.options.onWarning(fmt::format("{} can run the target's code, but {}; its own is \"{}\"",
                                       quote(device.host), difference, targetTextFor(device)));
  }
  runSmokeTrial(spec.target, runner);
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
  fail(ErrorKind::System, "{}{}", cause,
       mayResume ? ". The same command then resumes the job" : "");
}

void judge(const TuneStatus& status, RunningJob& job, const JobSpec& spec) {
  const bool isInterrupted = spec.options.isInterrupted();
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
    spec.onRemark(fmt::format("Measured {} seeds from TVM logs.", status.seedsMeasured));
  if (const std::string noise = noiseWarning(job.state()); !noise.empty())
    spec.onRemark(fmt::format("Note: {}.", noise));
  if (!status.latestFailure.empty())
    spec.options.onWarning("some trials failed; the last was " + status.latestFailure);
  if (status.validTasks() < count(status.tasks) && !isInterrupted) {
    spec.options.onWarning(
        fmt::format("this job measured only {} of {} tasks; add --again, or give a larger budget",
                    status.validTasks(), status.tasks.size()));
  } else if (std::ranges::all_of(status.tasks, &TaskStatus::exhausted) && !status.tasks.empty()) {
    spec.onRemark("The search found no more schedules to try.");
  } else if (status.isSettled() && !spec.options.usesBudget && !status.tasks.empty()) {
    spec.onRemark(
        "The search ended early, with nothing left to gain; --use-budget makes it go on.");
  }
}

/// The records are stored by then, so a device that cannot hold or run the whole model costs only
/// the check.
void attemptCheck(const JobSpec& spec, const std::function<void()>& step) {
  try {
    step();
  } catch (const Stopped&) {
    return;  // What was stored before it stands.
  } catch (const std::runtime_error& error) {
    if (spec.worker.command.empty()) throw;
    spec.options.onWarning(fmt::format("the whole model cannot be timed: {}", error.what()));
  }
}

/// One job, from its checks to its last write.
class JobRun {
 public:
  explicit JobRun(JobSpec& spec) : spec_(spec), runner_(spec.worker) {
    if (spec.session != nullptr && !spec.worker.command.empty()) aimAtDevice();
    if (spec.maxError && spec.session != nullptr && !spec.session->grouping().empty()) {
      // Errors are measured on the calls as they were fused.
      spec.session = &ungrouped_.emplace(spec.session->grouped({}));
      spec.tasks = spec.session->tasks();
    }
    if (spec.maxError) spec.request.settings += arithmetic_.emplace(spec).settings();
    if (!arithmetic_) weighTasks(spec);
    if (spec.fleet != nullptr) {
      roster_.emplace(
          *spec.fleet,
          NodeSetup{spec.target, spec.options.sampling, spec.tuner, spec.worker.memoryBytes},
          spec.options);
    }
    device_ = roster_ ? thisMachine() : checkSetUp(spec, runner_);
    if (roster_) unlikeness_ = whyUnlike(device_, spec.target);
  }

  void run() {
    spec_.request.again = spec_.prepareDatabase() || spec_.request.again;
    Database database(spec_.database, Database::Mode::Write);
    database.setHomeHost(roster_ ? roster_->refereeHost() : device_.host);
    RunningJob job(database, spec_.tasks, spec_.target, spec_.request);
    spec_.onStart(job);
    if (job.start() == RunningJob::Start::Finished) return;
    if (!arithmetic_ || chooseArithmetic(job)) tuneAndCheck(job);
    job.state().finished = !spec_.options.isInterrupted();
    if (!job.state().finished) job.state().stopCause = "interrupted";
    job.save();
  }

 private:
  /// Of a target with variants, a job tunes the one that its device would run.
  void aimAtDevice() {
    const Session& session = *spec_.session;
    for (const Target& variant : session.model().variants) {
      if (whyCannotTime(runner_.device(), variant).empty()) spec_.target = variant;
    }
    if (!spec_.target.isSameAs(session.target()))
      spec_.session = &aimed_.emplace(session.aimedAt(spec_.target));
  }

  Runner* timingRunner() { return unlikeness_.empty() ? &runner_ : nullptr; }

  /// Returns whether it was done without an interrupt.
  bool chooseArithmetic(RunningJob& job) try {
    spec_.tasks = arithmetic_->begin(job, timingRunner());
    runner_.restart();
    weighTasks(spec_);
    job.setTasks(spec_.tasks);
    spec_.onTasks(spec_.tasks, "The errors are measured");
    return true;
  } catch (const Stopped&) {
    if (spec_.options.isInterrupted()) return false;
    abandon(job, "the budget ended before the errors were measured; give a larger one", false);
  } catch (const WorkerUnreachable& error) {
    abandon(job, error.what(), true);
  }

  void prepareCheck(RunningJob& job) {
    if (spec_.session == nullptr || spec_.tasks.empty() || !unlikeness_.empty()) return;
    const Session& session = *spec_.session;
    attemptCheck(spec_, [&] {
      check_.emplace(withChoices(session.fused(), defaultGrouping(session.fused())), job, device_,
                     spec_.worker, session.prepareSeconds(), spec_.typicalRun, realInputs(spec_));
    });
  }

  /// Only a job for all of one model's tasks can trade some of them for others.
  bool mayRegroup() const {
    const Session* session = spec_.session;
    return session != nullptr && !arithmetic_ && !spec_.isShard && !spec_.tasks.empty() &&
           spec_.tasks.size() == session->tasks().size() && allowsRegrouping(session->fused());
  }

  /// Replaces the job's tasks by those of the grouping that it finds, or that is stored.
  void chooseGrouping(RunningJob& job) {
    constexpr double kScreeningShare = 0.15;
    constexpr int64_t kFewestTrialsPerTask = 24;
    // The tasks of a contested option are tuned as if the model made this share of their calls.
    constexpr double kRivalShare = 0.5;
    const PreparedModel& fused = spec_.session->fused();
    ModelTimer* timer = check_ ? check_->timer() : nullptr;
    const int64_t trials = job.trialsLeft() + job.state().trials;
    if (timer != nullptr && trials >= kFewestTrialsPerTask * count(spec_.tasks)) {
      grouping_.emplace(fused, job, *timer, [&] { return check_.value().mustStop(); });
      attemptCheck(spec_, [&] { grouping_->screen(kScreeningShare * job.secondsLeft()); });
    }
    const SiteChoices choices = grouping_ && grouping_->choice()
                                    ? grouping_->choice()->choices
                                    : findGrouping(fused, {&job.database(), 1});
    std::vector<Task> rivals = grouping_ ? grouping_->rivalTasks() : std::vector<Task>();
    if (choices == spec_.session->grouping() && rivals.empty()) return;
    regrouped_ = spec_.session->grouped(choices);
    spec_.tasks = regrouped_->tasks();
    for (Task& task : rivals) {
      spec_.options.spareWeights[task.workload.key] = kRivalShare * std::exchange(task.weight, 0);
      spec_.tasks.push_back(std::move(task));
    }
    job.setTasks(spec_.tasks);
    spec_.onTasks(spec_.tasks, "The groupings are timed");
  }

  void decideGrouping() {
    attemptCheck(spec_, [&] { grouping_.value().decide(); });
    const std::optional<Grouping>& choice = grouping_.value().choice();
    if (!choice) return;
    regrouped_ = spec_.session->grouped(choice->choices);
    if (!choice->choices.empty())
      spec_.onRemark(
          fmt::format("The calls are regrouped: {}.", describeGrouping(choice->choices)));
  }

  const PreparedModel& tunedModel() const {
    if (arithmetic_) return arithmetic_->planned().model();
    return regrouped_ ? regrouped_->model() : spec_.session->model();
  }

  bool canBeCheaper() const {
    if (spec_.session == nullptr || arithmetic_) return false;
    const PreparedModel& fused = spec_.session->fused();
    return fused.context[kPrecision] == 0 && fused.module.modules.empty() &&
           !layersOf(fused.module.graph).empty();
  }

  TuneStatus searchSchedules(RunningJob& job) {
    std::optional<LocalCrew> local;
    Crew& crew = roster_ ? static_cast<Crew&>(*roster_)
                         : local.emplace(spec_.target, spec_.options, runner_);
    TuneStatus status = tuneTasks(spec_.tasks, job, spec_.options, crew);
    // What follows needs the cores and the memory that the nodes hold.
    if (roster_) roster_->dismissAll();
    local.reset();
    runner_.restart();
    return status;
  }

  void tuneAndCheck(RunningJob& job) {
    const bool choosesAgain = arithmetic_ && arithmetic_->choosesAgain();
    prepareCheck(job);
    if (mayRegroup()) chooseGrouping(job);
    spec_.options.reservedSeconds = kClosingSeconds + (check_ ? check_->reservedSeconds() : 0) +
                                    (grouping_ ? grouping_->reservedSeconds() : 0) +
                                    (choosesAgain ? arithmetic_->reservedSeconds() : 0);
    const TuneStatus status = searchSchedules(job);
    spec_.onTuned(status);
    judge(status, job, spec_);
    if (choosesAgain && !spec_.options.isInterrupted()) {
      arithmetic_->chooseAgain(job, timingRunner());
      runner_.restart();
    }
    if (arithmetic_) spec_.onFront(arithmetic_->front());
    if (!unlikeness_.empty())
      spec_.onRemark(
          fmt::format("The whole model was not timed on the driver, since {}.", unlikeness_));
    if (grouping_ && !spec_.options.isInterrupted()) decideGrouping();
    std::optional<PairedTimes> times;
    if (check_ && !spec_.options.isInterrupted())
      attemptCheck(spec_, [&] { times = check_->run(tunedModel(), spec_.onRemark); });
    if (times) spec_.onModelTimes(*times);
    if (status.modelSeconds() > 0 && !spec_.options.isInterrupted())
      spec_.onRemark(verdictOf(status, job.state().milestones, times, canBeCheaper()));
  }

  JobSpec& spec_;
  Runner runner_;
  std::optional<Session> aimed_;
  std::optional<Session> ungrouped_;
  std::optional<Session> regrouped_;
  std::optional<ArithmeticJob> arithmetic_;
  std::optional<FinalCheck> check_;
  std::optional<GroupingSearch> grouping_;
  std::optional<Roster> roster_;
  Device device_;
  std::string unlikeness_;  ///< Why a fleet's driver cannot time the target's code, if it cannot.
};

}  // namespace

void runJob(JobSpec spec) try {
  fillIn(spec);
  JobRun(spec).run();
} catch (const Stopped&) {
  return;  // It was interrupted before there was anything to save.
}

}  // namespace hone
