#include <unistd.h>

#include <atomic>
#include <csignal>

#include "tuner/cli/commands.h"
#include "tuner/cli/progress.h"
#include "tuner/model_timer.h"

namespace hone::cli {
namespace {

constexpr int64_t kDefaultTrials = 1000;

std::atomic<int> interrupted = 0;

/// The first signal ends the job after its round; a second ends it at once.
void stopOnSignals() {
  struct sigaction action{};
  action.sa_handler = [](int) {
    constexpr std::string_view kMessage =
        "\nhone: error: stopped at once; finished rounds are stored\n";
    if (interrupted++ > 0) {
      [[maybe_unused]] const ssize_t written =
          write(STDERR_FILENO, kMessage.data(), kMessage.size());
      _exit(kReportedError);
    }
  };
  action.sa_flags = SA_RESTART;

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

std::string medianAndRange(const std::vector<double>& values, double scale) {
  const auto [lowest, highest] = std::ranges::minmax(values);
  return fmt::format("{:.3f} ({:.3f} to {:.3f})", scale * median(values), scale * lowest,
                     scale * highest);
}

void printModelTimes(const ModelTimes& times) {
  std::vector<double> ratios(times.tuned.size());
  std::ranges::transform(times.untuned, times.tuned, ratios.begin(), std::divides());
  fmt::print("whole model, median and range of {} interleaved runs:\n", ratios.size());
  fmt::print("  untuned ms {}\n  tuned ms   {}\n  speed-up   {}\n",
             medianAndRange(times.untuned, 1e3), medianAndRange(times.tuned, 1e3),
             medianAndRange(ratios, 1));
}

/// Keeps time back for timing the whole model, unless that would crowd out the tuning.
bool reserveTime(TuneOptions& options, double needed, double left) {
  constexpr double kLargestShare = 0.25;
  const bool fits = needed <= kLargestShare * left;
  options.seconds = left - (fits ? needed : 0);
  return fits;
}

}  // namespace

void tune(const TuneFlags& flags) {
  const Clock::time_point start = Clock::now();
  if (flags.tasks == "list")
    return listTasks(tasksOf(prepareModel(flags.model, {flags.database}).fused));
  requireSeparateOutput(flags.database, {flags.model.path});
  const PreparedModel model = prepareModel(flags.model, {flags.database});
  requireMeasurable(model.target);
  const std::vector<Task> tasks = tasksOf(model.fused);
  Database database(flags.database, Database::Mode::Write);
  fmt::print(stderr, "Tuning {} tasks for {}\n", tasks.size(), print(model.target));

  Progress progress;
  TuneOptions options = optionsFrom(flags);
  const auto secondsLeft = [&] {
    return flags.seconds > 0 ? flags.seconds - secondsSince(start) : HUGE_VAL;
  };
  stopOnSignals();
  // Building takes about as long as the preparing so far, several times over.
  constexpr double kBuildOverPrepare = 6;
  std::optional<ModelTimer> timer;
  if (reserveTime(options, 0.5 + kBuildOverPrepare * secondsSince(start), secondsLeft())) {
    timer.emplace(model.fused, model.context, model.target);
    if (!reserveTime(options, timer->expectedSeconds(), secondsLeft())) timer.reset();
  }
  options.onRound = [&](const TuneStatus& status) {
    progress.show(status);
    return interrupted == 0;
  };
  const TuneStatus status = tuneTasks(tasks, model.target, database, options);
  progress.finish(status);
  std::fflush(stdout);
  reportGaps(status, flags.database);
  if (!timer) {
    fmt::print("The budget was too short to time the whole model.\n");
  } else if (interrupted == 0) {
    printModelTimes(timer->compare(flags.database));
  }
}

}  // namespace hone::cli
