#include "tuner/session/tuning.h"

#include "compiler/ops/control.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/passes/arithmetic.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/fleet/roster.h"
#include "tuner/job/final_check.h"
#include "tuner/job/local_crew.h"
#include "tuner/job/memory_limit.h"
#include "tuner/job/rounds.h"
#include "tuner/job/usage.h"
#include "tuner/measure/noise.h"
#include "tuner/measure/smoke_trial.h"
#include "tuner/recipe/recipe_search.h"
#include "tuner/report/front_summary.h"
#include "tuner/report/verdict.h"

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
  const int tasks = count(spec.tasks) * (spec.errorBudget ? kOptionsPerTask : 1);
  spec.options.sampling.referenceWork =
      kShareOfBudget * std::max(seconds, 0.0) * kStepsPerSecond / std::max(tasks, 1);
}

void readSampleInputs(JobSpec& spec) {
  if (spec.sampleInputs.empty()) return;
  require(spec.session != nullptr,
          "sample inputs are for one model; tune the tasks of each in a call of its own");
  const IrModule& module = spec.session->fused().module;
  require(spec.errorBudget || !module.ranges.dimensions.empty() || isDataDependent(module.graph),
          "--sample-inputs serve to measure an error, or to show common shapes; add --max-error, "
          "such as 3e-3, or give a range with --dim");
  spec.samples = readSamples(spec.sampleInputs, module);
  spec.request.settings += " " + hashOf(spec.samples);
}

void takeErrorBudget(JobSpec& spec) {
  if (!spec.errorBudget) return;
  require(spec.session != nullptr,
          "an error budget is for one model; tune the tasks of each in a call of its own");
  const PreparedModel& fused = spec.session->fused();
  checkErrorBudget(*spec.errorBudget, fused);
  require(fused.module.modules.empty(),
          "{}: its error cannot be measured, since it calls an external library; leave out {}",
          spec.session->path(), spec.errorBudget->flag());
  require(!spec.samples.empty(), "an error is measured on real inputs; give sample inputs");
  spec.request.settings +=
      fmt::format(" {}{} {}", spec.errorBudget->bound,
                  spec.errorBudget->isDivergence ? " nats" : "", keysOf(fused.module).weights);
}

/// The run at which the whole model is timed. It has real inputs where random ones might take other
/// ways through the model.
SampleRun runToTime(const JobSpec& spec) {
  for (const Sample& sample : spec.samples) {
    if (isDataDependent(spec.session->fused().module.graph) &&
        std::ranges::count(sample, spec.typicalRun, &SampleRun::point) > 0)
      return sample[0];
  }
  return {.point = spec.typicalRun};
}

std::set<std::string> workloadsOf(const std::vector<Task>& tasks) {
  std::set<std::string> keys;
  for (const Task& task : tasks) keys.insert(task.workload.key);
  return keys;
}

void fillIn(JobSpec& spec) {
  readSampleInputs(spec);
  takeErrorBudget(spec);
  if (spec.session != nullptr) {
    spec.request.extents = spec.session->extents();
    spec.typicalRun = typicalRun(spec.session->fused().module, pointsOf(spec.samples));
    spec.options.spareWeights = weighBuckets(spec.tasks, spec.typicalRun, pointsOf(spec.samples));
  }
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
    if (spec.worker.isLocal()) throw;
    spec.options.onWarning(fmt::format("the whole model cannot be timed: {}", error.what()));
  }
}

/// One job, from its checks to its last write.
class JobRun {
 public:
  explicit JobRun(JobSpec& spec) : spec_(spec), runner_(spec.worker) {
    if (spec.session != nullptr && !spec.worker.command.empty()) aimAtDevice();
    if (spec.fleet != nullptr) {
      roster_.emplace(
          *spec.fleet,
          NodeSetup{spec.target, spec.options.sampling, spec.tuner, spec.worker.memoryBytes},
          spec.options);
    }
    device_ = roster_ ? deviceOfFleet(*roster_) : checkSetUp(spec, runner_);
  }

  void run() {
    spec_.request.again = spec_.prepareDatabase() || spec_.request.again;
    Database database(spec_.database, Database::Mode::Write);
    database.setHomeHost(roster_ ? roster_->refereeHost() : device_.host);
    RunningJob job(database, spec_.tasks, spec_.target, spec_.request);
    spec_.onStart(job);
    if (job.start() == RunningJob::Start::Finished) return;
    if (spec_.session == nullptr || spec_.tasks.empty() || chooseRecipe(job)) tuneAndCheck(job);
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

  /// Whole models run on the driver if it is like the target, since they are slow to send.
  Device deviceOfFleet(Roster& roster) {
    if (whyUnlike(thisMachine(), spec_.target).empty()) return thisMachine();
    spec_.worker.relay = std::bind_front(&Roster::relay, &roster);
    return WorkerConnection(spec_.worker).device();
  }

  RecipeRequest recipeRequest() const {
    const Session& session = *spec_.session;
    std::set<std::string> foreign = workloadsOf(session.tasks());
    for (const Task& task : spec_.tasks) foreign.erase(task.workload.key);
    return {.fused = session.fused(),
            .budget = spec_.errorBudget,
            .samples = spec_.samples,
            .typicalRun = spec_.typicalRun,
            .foreignTasks = std::move(foreign),
            .sharedGrouping = session.recipe().grouping(),
            .isShard = spec_.isShard,
            .worker = spec_.worker,
            .onWarning = spec_.options.onWarning,
            .onProgress = spec_.onProgress};
  }

  void chooseGrouping(RecipeSearch& search, RunningJob& job) {
    const PreparedModel& fused = spec_.session->fused();
    const int mostBuilds = buildsBeside(fused.module.graph, search.model().module.graph);
    if (mostBuilds == 0)
      return spec_.onRemark("The whole model is not timed, since that would load it twice.");
    const SampleRun run = runToTime(spec_);
    FinalCheck& check =
        check_.emplace(withChoices(fused, defaultGrouping(fused)), job, device_, spec_.worker,
                       spec_.session->prepareSeconds(), run.point, run.inputs);
    if (check.timer() != nullptr) check.timer()->mostBuilds = mostBuilds;
    search.chooseGrouping(check);
  }

  /// Returns whether it was done without an interrupt.
  bool chooseRecipe(RunningJob& job) try {
    RecipeSearch& search = search_.emplace(recipeRequest(), job);
    search.chooseArithmetic();
    attemptCheck(spec_, [&] { chooseGrouping(search, job); });
    return true;
  } catch (const Stopped&) {
    if (spec_.options.isInterrupted()) return false;
    abandon(
        job,
        "the time budget cut the measuring of errors short. What was measured is stored, so run "
        "the same command to go on from there, or give a larger budget",
        false);
  } catch (const WorkerUnreachable& error) {
    abandon(job, error.what(), true);
  }

  void takeTasksOfRecipe(RunningJob& job) {
    auto [tasks, spareWeights] = search_.value().tasks();
    const bool areOthers = workloadsOf(tasks) != workloadsOf(spec_.tasks);
    if (!areOthers && !spec_.errorBudget) return;
    spec_.tasks = std::move(tasks);
    spec_.options.spareWeights = std::move(spareWeights);
    job.setTasks(spec_.tasks);
    spec_.onTasks(spec_.tasks);
  }

  bool canBeCheaper() const {
    if (spec_.session == nullptr || spec_.errorBudget) return false;
    const PreparedModel& fused = spec_.session->fused();
    return fused.context[kPrecision] == 0 && fused.module.modules.empty() &&
           !layersOf(fused.module.graph).empty();
  }

  TuneStatus searchSchedules(RunningJob& job) {
    std::optional<LocalCrew> local;
    Crew& crew = roster_ ? static_cast<Crew&>(*roster_)
                         : local.emplace(spec_.target, spec_.options, runner_);
    TuneStatus status = tuneTasks(spec_.tasks, job, spec_.options, crew);
    if (roster_) roster_->awaitAll();
    local.reset();
    runner_.restart();
    return status;
  }

  /// A long job pauses now and then to review its recipe.
  TuneStatus tune(RunningJob& job) {
    constexpr double kShareOfPeriod = 0.9;
    for (;;) {
      if (search_) takeTasksOfRecipe(job);
      const std::optional<double> period = search_ ? search_->secondsUntilReview() : std::nullopt;
      spec_.options.reservedSeconds = period ? job.secondsLeft() - *period
                                             : kClosingSeconds +
                                                   (check_ ? check_->reservedSeconds() : 0) +
                                                   (search_ ? search_->reservedSeconds() : 0);
      const Clock::time_point start = Clock::now();
      TuneStatus status = searchSchedules(job);
      if (!period || secondsSince(start) < kShareOfPeriod * *period || !status.stopCause.empty() ||
          job.trialsLeft() <= 0 || spec_.options.isInterrupted())
        return status;
      attemptCheck(spec_, [&] { search_->review(false); });
    }
  }

  void tuneAndCheck(RunningJob& job) {
    const TuneStatus status = tune(job);
    // What follows needs the cores and the memory that the nodes hold.
    if (roster_ && spec_.worker.isLocal()) roster_->dismissAll();
    spec_.onTuned(status);
    judge(status, job, spec_);
    if (spec_.options.isInterrupted()) return;
    const std::optional<PairedTimes> times = search_ ? settleRecipe() : std::nullopt;
    if (spec_.options.isInterrupted() || status.modelSeconds() == 0) return;
    double speedup = status.untunedModelSeconds() / status.modelSeconds();
    if (spec_.errorBudget && search_) {
      const ParetoFront& front = search_->front();
      speedup *= front.speedupOf(front.pointFor(front.budget.bound));
      spec_.onRemark(summarize(front, times ? times->speedup() : speedup));
    }
    if (times) spec_.onModelTimes(*times);
    spec_.onRemark(verdictOf(status, job.state().milestones, times, speedup, canBeCheaper()));
  }

  /// Returns the times of the untuned model and the tuned one, if they could be taken.
  std::optional<PairedTimes> settleRecipe() {
    attemptCheck(spec_, [&] { search_.value().review(true); });
    const Recipe recipe = search_.value().recipe();
    if (search_->front().isGroupingTimed && !recipe.grouping().empty())
      spec_.onRemark(
          fmt::format("The calls are regrouped: {}.", describeGrouping(recipe.grouping())));
    std::optional<PairedTimes> times;
    attemptCheck(spec_, [&] {
      if (check_ && !spec_.options.isInterrupted())
        times = check_->run(search_->model(), spec_.onRemark);
    });
    return times;
  }

  JobSpec& spec_;
  Runner runner_;
  std::optional<Session> aimed_;
  std::optional<Roster> roster_;
  std::optional<FinalCheck> check_;
  std::optional<RecipeSearch> search_;
  Device device_;
};

}  // namespace

void runJob(JobSpec spec) try {
  fillIn(spec);
  JobRun(spec).run();
} catch (const Stopped&) {
  return;  // It was interrupted before there was anything to save.
}

}  // namespace hone
