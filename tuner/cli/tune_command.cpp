#include <set>

#include "compiler/support/wall_clock.h"
#include "database/exchange.h"
#include "database/schema.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/progress.h"
#include "tuner/fleet/ray_bridge.h"
#include "tuner/fleet/shard.h"
#include "tuner/report/overview.h"
#include "tuner/session/tuning.h"

namespace hone::cli {
namespace {

/// What a warm start takes from another hone database, for each task.
constexpr int kBorrowedWinners = 8;

void listTasks(const std::vector<Task>& tasks, const std::vector<int>& numbers) {
  fmt::print("task  calls      MFLOP  workload      name\n");
  for (const int number : numbers) {
    const Task& task = tasks[number];
    fmt::print("{:4} {:6} {:10.3f}  {}  {}\n", number, task.weight, task.workload.flops / 1e6,
               task.workload.key.substr(0, 12), task.workload.name);
  }
}

std::vector<int> selectedNumbers(const std::string& selection, int tasks) {
  const bool isAll = selection == "all" || selection == "list";
  std::set<int> numbers;
  const auto ranges = parseRanges(isAll ? "0-" : selection).value();
  for (const auto& [first, last] : ranges) {
    require(isAll || (first < tasks && (last < tasks || last == INT64_MAX)),
            "--tasks: the model has {} tasks, numbered from 0; see --tasks list", tasks);
    for (int64_t number = first; number <= last && number < tasks; ++number)
      numbers.insert(static_cast<int>(number));
  }
  return {numbers.begin(), numbers.end()};
}

/// Returns whether they brought anything new.
bool importGivenRecords(const TuneFlags& flags) {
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

std::optional<ErrorBudget> errorBudgetOf(const TuneFlags& flags) {
  const std::optional<ErrorBudget> budget = flags.budget.get();
  if (!budget) return std::nullopt;
  require(!flags.sampleInputs.empty() || flags.tasks == "list",
          "{} is measured on real inputs. Save one .npz for each run in a folder, with "
          "numpy.savez(FILE, **inputs), and run: {}",
          budget->flag(), commandToTune(flags.model, budget, flags.database));
  return budget;
}

/// Task numbers are those that compile gives with this database, which may hold a grouping.
Session openForTuning(const TuneFlags& flags) {
  Session session = openSession(flags.model, {flags.database});
  if (flags.budget.get() || flags.tasks == "all" || !isSqliteFile(flags.database)) return session;
  Database database(flags.database, Database::Mode::Read);
  return session.withRecipeFrom({&database, 1});
}

JobSpec specFrom(const TuneFlags& flags) {
  return {
      .errorBudget = errorBudgetOf(flags),
      .sampleInputs = flags.sampleInputs,
      .isShard = parseShard(flags.shard).value_or(Shard()).count > 1,
      .database = flags.database,
      .request = {.model = flags.model.path,
                  .budget = {flags.trials, flags.seconds, nextClockTime(flags.until).value_or(0)},
                  .settings = flags.until,
                  .again = flags.again},
      .options = {.sampling = {flags.timeout, flags.number, flags.repeat, flags.minRepeatMs / 1e3},
                  .earlyStopping = flags.earlyStopping,
                  .usesBudget = flags.usesBudget,
                  .seed = flags.seed,
                  .isInterrupted = isInterrupted},
      .tuner = flags.tuner,
      .worker = {flags.runner, flags.workerMemory},
      .prepareDatabase = [&] { return importGivenRecords(flags); },
      .onStart = announce,
      .onProgress = [](const std::string& stage) { fmt::print(stderr, "{}\n", stage); },
      .onRemark = [](const std::string& sentence) { fmt::print("{}\n", sentence); },
      .onModelTimes = [](const PairedTimes& times) { printModelTimes(times, "untuned", "tuned"); }};
}

}  // namespace

void tune(const TuneFlags& flags) try {
  JobSpec spec = specFrom(flags);
  if (flags.tasks != "list") {
    catchInterrupts();
    requireSeparateOutput(flags.database, {flags.model.path});
  }
  const Session session = openForTuning(flags);
  spec.session = &session;
  spec.target = session.target();
  const std::vector<Task>& tasks = session.tasks();
  const std::vector<int> numbers =
      numbersIn(parseShard(flags.shard).value_or(Shard()),
                selectedNumbers(flags.tasks, count(tasks)), tasks, spec.target);
  if (flags.tasks == "list") return listTasks(tasks, numbers);
  for (const int number : numbers) spec.tasks.push_back(tasks[number]);

  Progress progress(numbers);
  spec.options.onRound = [&](const TuneStatus& now) { progress.show(now); };
  spec.options.onWarning = [&](const std::string& message) { progress.warn(message); };
  spec.onTasks = [&](const std::vector<Task>& options) {
    fmt::print(stderr, "Tuning the {} tasks of the recipe and its rivals\n", options.size());
    progress = Progress(selectedNumbers("all", count(options)));
  };
  spec.onTuned = [&](const TuneStatus& status) { progress.finish(status); };
  const std::unique_ptr<Fleet> fleet =
      flags.ray.empty()
          ? nullptr
          : connectToRay({flags.ray, spec.target.cores, flags.actorsPerNode}, isInterrupted);
  spec.fleet = fleet.get();
  runJob(std::move(spec));
  if (isInterrupted())
    fmt::print("Interrupted. All is saved, and the same command resumes the job.\n");
} catch (const Stopped&) {
  fmt::print("Interrupted before the job began.\n");
}

}  // namespace hone::cli
