#include <csignal>

#include "tuner/cli/commands.h"
#include "tuner/cli/progress.h"

namespace hone::cli {
namespace {

constexpr int64_t kDefaultTrials = 1000;

volatile std::sig_atomic_t interrupted = 0;

/// The first signal ends the job after its round; a second ends it at once.
void stopOnSignals() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void listTasks(const std::vector<Task>& tasks) {
  fmt::print("task  calls      MFLOP  workload      name\n");
  for (int number = 0; number < count(tasks); ++number) {
    const Task& task = tasks[number];
    fmt::print("{:4} {:6} {:10.3f}  {}  {}\n", number, task.weight, task.workload.flops / 1e6,
               task.workload.key.substr(0, 12), task.name);
  }
}

void requireMeasurable(const Target& target) {
  const std::string problem = whyHostCannotRun(target);
  require(problem.empty(),
          "--target: cannot time its code here, since {}; tune on a machine like the target",
          problem);
  require(
      target.cores <= usableCores(),
      "--target: num-cores is {}, but only {} can be used here, so timings would mislead; lower it",
      target.cores, usableCores());
}

TuneOptions optionsFrom(const TuneFlags& flags) {
  TuneOptions options{.timeout = flags.timeout, .seed = flags.seed};
  if (flags.trials > 0 || flags.seconds == 0)
    options.trials = flags.trials > 0 ? flags.trials : kDefaultTrials;
  if (flags.tuner == "random") {
    options.makeStrategy = [](const SearchSpace& space, const CostModel&, uint64_t seed) {
      return makeRandomReplay(space, seed);
    };
  }
  return options;
}

void reportGaps(const TuneStatus& status, const std::string& database) {
  const auto valid =
      std::ranges::count_if(status.tasks, [](const TaskStatus& task) { return task.best() > 0; });
  require(valid > 0 || status.latestFailure.empty(),
          "no trial was valid; {} holds the causes, and the last was {}", database,
          status.latestFailure);
  if (!status.latestFailure.empty())
    warn("some trials failed; the last was " + status.latestFailure);
  if (valid < count(status.tasks)) {
    warn(fmt::format(
        "this job measured only {} of {} tasks; run it again, or give it a larger budget", valid,
        status.tasks.size()));
  } else if (std::ranges::all_of(status.tasks, &TaskStatus::exhausted)) {
    fmt::print("The search found no more schedules to try.\n");
  }
}

}  // namespace

void tune(const TuneFlags& flags) {
  const Clock::time_point start = Clock::now();
  if (flags.tasks == "list") return listTasks(tasksOf(prepareModel(flags.model).fused));
  requireSeparateOutput(flags.database, {flags.model.path});
  PreparedModel model = prepareModel(flags.model);
  requireMeasurable(model.target);
  const std::vector<Task> tasks = tasksOf(std::exchange(model.fused, {}));
  Database database(flags.database, Database::Mode::Write);
  fmt::print(stderr, "Tuning {} tasks for {}\n", tasks.size(), print(model.target));

  Progress progress;
  TuneOptions options = optionsFrom(flags);
  if (flags.seconds > 0) options.seconds = flags.seconds - secondsSince(start);
  options.onRound = [&](const TuneStatus& status) {
    progress.show(status);
    return interrupted == 0;
  };
  stopOnSignals();
  const TuneStatus status = tuneTasks(tasks, model.target, database, options);
  progress.finish(status);
  reportGaps(status, flags.database);
}

}  // namespace hone::cli
