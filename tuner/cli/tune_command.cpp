#include "compiler/support/host.h"
#include "database/exchange.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/progress.h"
#include "tuner/final_check.h"
#include "tuner/noise.h"
#include "tuner/report/overview.h"
#include "tuner/smoke_trial.h"

namespace hone::cli {
namespace {

constexpr int64_t kDefaultTrials = 1000;

/// What a warm start takes from another hone database, for each task.
constexpr int kBorrowedWinners = 8;

/// For the last round's building, the summary and the last write.
constexpr double kClosingSeconds = 0.25;

void listTasks(const std::vector<Task>& tasks) {
  fmt::print("task  calls      MFLOP  workload      name\n");
  for (int number = 0; number < count(tasks); ++number) {
    const Task& task = tasks[number];
    fmt::print("{:4} {:6} {:10.3f}  {}  {}\n", number, task.weight, task.workload.flops / 1e6,
               task.workload.key.substr(0, 12), task.workload.name);
  }
}

std::vector<int> selectedNumbers(const std::string& selection, int tasks) {
  std::set<int> numbers;
  const auto ranges = parseRanges(selection == "all" ? "0-" : selection).value();
  for (const auto& [first, last] : ranges) {
    require(selection == "all" || (first < tasks && (last < tasks || last == INT64_MAX)),
            "--tasks: the model has {} tasks, numbered from 0; see --tasks list", tasks);
    for (int64_t number = first; number <= last && number < tasks; ++number)
      numbers.insert(static_cast<int>(number));
  }
  return {numbers.begin(), numbers.end()};
}

JobRequest requestFrom(const TuneFlags& flags) {
  const bool isUnlimited = flags.trials == 0 && flags.seconds == 0 && flags.until.empty();
  return {.model = flags.model.path,
          .budget = {isUnlimited ? kDefaultTrials : flags.trials, flags.seconds,
                     nextClockTime(flags.until).value_or(0)},
          .settings = fmt::format("{} {} {}", flags.until, flags.seed, flags.tuner),
          .again = flags.again};
}

StrategyFactory strategyFor(const std::string& tuner) {
  return tuner == "random"       ? makeUnguidedSearch
         : tuner == "gridsearch" ? makeGridSearch
         : tuner == "ga"         ? makeGeneticSearch
                                 : makeEvolutionarySearch;
}

Sampling samplingFor(const TuneFlags& flags, const std::vector<Task>& tasks, const Target& target) {
  int64_t constantBytes = 0;
  for (const Task& task : tasks) {
    for (const Tensor& constant : task.constants)
      constantBytes += constant.defined() ? task.weight * constant.type().bytes() : 0;
  }
  return {flags.timeout, flags.number, flags.repeat, flags.minRepeatMs / 1e3,
          constantBytes <= target.l2Bytes};
}

/// Returns whether they brought anything new.
bool importRecords(const TuneFlags& flags) {
  if (flags.records.empty()) return false;
  bool isNew = false;
  for (const ImportResult& result :
       importFiles(flags.records, flags.database, {.best = kBorrowedWinners})) {
    printImport(result, stderr);
    isNew = isNew || result.added > 0;
  }
  return isNew;
}

void announce(RunningJob& job) {
  const Job& state = job.state();
  if (job.start() == RunningJob::Start::Finished) {
    fmt::print(
        "This job finished at {}, after {} trials in {}, so nothing was measured.\n"
        "To go on from its records, add --again or give another budget. To use them, run hone "
        "compile.\n",
        printTime(state.updated), state.trials, printDuration(state.spentSeconds));
    return;
  }
  fmt::print(stderr, "Tuning {} tasks for {}; budget: {}\n", state.tasks.size(),
             print(state.target), describe(state.budget));
  if (job.start() == RunningJob::Start::Resumed) {
    fmt::print(stderr, "Resuming the job of {}, which has spent {} trials and {}\n",
               printTime(state.started), state.trials, printDuration(state.spentSeconds));
  }
}

void reportGaps(const TuneStatus& status, const Job& job) {
  if (status.seedsMeasured > 0)
    fmt::print("Measured {} seeds from TVM logs.\n", status.seedsMeasured);
  if (const std::string noise = noiseWarning(job); !noise.empty()) fmt::print("Note: {}.\n", noise);
  if (!status.latestFailure.empty())
    warn("some trials failed; the last was " + status.latestFailure);
  if (status.validTasks() < count(status.tasks) && !isInterrupted()) {
    warn(fmt::format("this job measured only {} of {} tasks; add --again, or give a larger budget",
                     status.validTasks(), status.tasks.size()));
  } else if (std::ranges::all_of(status.tasks, &TaskStatus::exhausted) && !status.tasks.empty()) {
    fmt::print("The search found no more schedules to try.\n");
  }
}

/// The whole model's time, tuned and untuned, within the job's budget.
class FinalCheck {
 public:
  /// Builds the untuned model, unless that would crowd out the tuning.
  FinalCheck(const PreparedModel& model, const std::vector<Task>& tasks, RunningJob& job,
             double prepareSeconds)
      : model_(model), tasks_(tasks), job_(job) {
    // Building takes about as long as preparing did, several times over.
    constexpr double kBuildOverPrepare = 6;
    constexpr double kSecondsPerCKernel = 0.5;
    const double guess = 0.5 + kBuildOverPrepare * prepareSeconds +
                         (model.target.isC() ? kSecondsPerCKernel * count(tasks) : 0);
    if (!ModelTimer::canTime(model) || guess > kLargestShare * job.secondsLeft()) return;
    timer_.emplace(model, applyBest(tasks, model.target, model.context, {}));
    if (neededSeconds() > kLargestShare * job.secondsLeft()) timer_.reset();
  }

  /// Enough for a second comparison, where that is a small part of the budget.
  double reservedSeconds() const {
    constexpr double kSmallShare = 0.08;
    return timer_
               ? std::clamp(kSmallShare * job_.secondsLeft(), neededSeconds(), 2 * neededSeconds())
               : 0;
  }

  void run() {
    if (!ModelTimer::canTime(model_))
      return fmt::print("The whole model needs an external library, so it was not timed.\n");
    std::optional<ModelTimes> times = compare();
    if (!times) return fmt::print("The budget was too short to time the whole model.\n");
    const std::vector<std::string> losers =
        revokeLosers(*times, tuned_, job_.state(), job_.database());
    for (const std::string& name : losers)
      fmt::print("Revoked this job's winners for {}: they are no faster inside the model.\n", name);
    if (!losers.empty()) times = compare();
    if (!times) return fmt::print("No time was left to time the whole model again.\n");
    printModelTimes(times->whole, "untuned", "tuned");
    job_.state().untunedSeconds = median(times->whole.before);
    job_.state().tunedSeconds = median(times->whole.after);
  }

 private:
  static constexpr double kLargestShare = 0.25;
  static constexpr double kMargin = 1.3;

  double neededSeconds() const { return kMargin * timer_->expectedSeconds(); }

  std::optional<ModelTimes> compare() {
    if (!timer_ || timer_->expectedSeconds() > job_.secondsLeft()) return std::nullopt;
    tuned_ = applyBest(tasks_, model_.target, model_.context, {&job_.database(), 1});
    ModelTimes times = timer_->compare(
        tuned_, [&] { return isInterrupted() || job_.secondsLeft() < kClosingSeconds; });
    return times.whole.after.empty() ? std::nullopt : std::optional(std::move(times));
  }

  const PreparedModel& model_;
  const std::vector<Task>& tasks_;
  RunningJob& job_;
  std::optional<ModelTimer> timer_;
  Coverage tuned_;
};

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

void conclude(const TuneStatus& status, RunningJob& job, FinalCheck& check) {
  if (!status.stopCause.empty()) abandon(job, status.stopCause, true);
  if (status.validTasks() == 0 && !status.tasks.empty() && !isInterrupted()) {
    abandon(job,
            status.latestFailure.empty()
                ? "no trial was valid, since the budget ended before the first; give a larger one"
                : fmt::format("no trial was valid; {} holds the causes, and the last was {}",
                              job.database().path(), status.latestFailure),
            false);
  }
  reportGaps(status, job.state());
  if (!isInterrupted()) check.run();
  job.state().finished = !isInterrupted();
  if (isInterrupted()) job.state().stopCause = "interrupted";
  job.save();
  if (isInterrupted())
    fmt::print("Interrupted. All is saved, and the same command resumes the job.\n");
}

}  // namespace

void tune(const TuneFlags& flags) {
  JobRequest request = requestFrom(flags);
  if (flags.tasks == "list")
    return listTasks(tasksOf(prepareModel(flags.model, {flags.database}).module.graph));
  catchInterrupts();
  requireSeparateOutput(flags.database, {flags.model.path});
  const PreparedModel model = prepareModel(flags.model, {flags.database});
  const double prepareSeconds = secondsSince(request.start);
  requireMeasurable(model.target);
  const std::vector<Task> allTasks = tasksOf(model.module.graph);
  const std::vector<int> numbers = selectedNumbers(flags.tasks, count(allTasks));
  std::vector<Task> tasks(numbers.size());
  std::ranges::transform(numbers, tasks.begin(), [&](int number) { return allTasks[number]; });
  runSmokeTrial(model.target, flags.workerMemory);

  request.again = importRecords(flags) || request.again;
  Database database(flags.database, Database::Mode::Write);
  RunningJob job(database, tasks, model.target, request);
  announce(job);
  if (job.start() == RunningJob::Start::Finished) return;

  FinalCheck check(model, allTasks, job, prepareSeconds);
  Progress progress(numbers);
  const TuneStatus status =
      tuneTasks(tasks, job,
                {.sampling = samplingFor(flags, allTasks, model.target),
                 .earlyStopping = flags.earlyStopping,
                 .workerMemoryBytes = flags.workerMemory,
                 .reservedSeconds = check.reservedSeconds() + kClosingSeconds,
                 .seed = flags.seed,
                 .makeStrategy = strategyFor(flags.tuner),
                 .isInterrupted = isInterrupted,
                 .onRound = [&](const TuneStatus& now) { progress.show(now); },
                 .onWarning = [&](const std::string& message) { progress.warn(message); }});
  progress.finish(status);
  conclude(status, job, check);
}

}  // namespace hone::cli
