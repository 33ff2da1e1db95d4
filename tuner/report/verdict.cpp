#include "tuner/report/verdict.h"

#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr double kHeavyShare = 0.05;
constexpr int kMostHeavyTasks = 8;

/// More time is advised if the last third of the job gained this much,
constexpr double kLateGain = 0.01;
/// or if tasks with fewer trials than this hold that share of the time.
constexpr int kFewTrials = 60;
constexpr double kNeglectedShare = 0.1;

constexpr double kArithmeticShareThatPays = 0.3;

/// A bucket is timed at its own size, which may be far from that of the runs.
double secondsOf(const TaskStatus& task) {
  return task.weight > 0 ? task.spareWeight.value_or(task.weight) * task.best() : 0;
}

double shareOf(const TuneStatus& status, const auto& counts) {
  double seconds = 0;
  double all = 0;
  for (const TaskStatus& task : status.tasks) {
    seconds += counts(task) ? secondsOf(task) : 0;
    all += secondsOf(task);
  }
  return seconds / all;
}

std::string gainOf(const std::optional<PairedTimes>& times, double kernelSpeedup) {
  if (!times) {
    return fmt::format("Verdict: timed alone, the kernels are {:.2f}x as fast as untuned.",
                       kernelSpeedup);
  }
  std::vector<double> ratios = times->speedups();
  std::ranges::sort(ratios);
  // Without the two extreme runs, which mostly show another program.
  const int outliers = count(ratios) > 4 ? 1 : 0;
  const std::string figures = fmt::format(
      "{:.2f}x ({:.2f} to {:.2f} in {} of {} runs)", median(ratios), ratios[outliers],
      ratios[count(ratios) - 1 - outliers], count(ratios) - 2 * outliers, count(ratios));
  if (times->isClearlyFaster())
    return fmt::format("Verdict: tuning made the model faster, by {}.", figures);
  if (times->isClearlySlower())
    return fmt::format(
        "Verdict: the records make the model slower, at {}; tune into a new database.", figures);
  return fmt::format("Verdict: the gain is within the noise, at {}.", figures);
}

std::vector<std::string> heavyTasksOf(const TuneStatus& status) {
  std::vector<std::reference_wrapper<const TaskStatus>> tasks(status.tasks.begin(),
                                                              status.tasks.end());
  std::ranges::stable_sort(tasks, std::greater(), secondsOf);
  std::vector<std::string> lines;
  for (const TaskStatus& task : tasks) {
    const double share = shareOf(status, [&](const TaskStatus& one) { return &one == &task; });
    if (count(lines) == kMostHeavyTasks || (share < kHeavyShare && !lines.empty())) break;
    const std::string nearness =
        task.rooflineSeconds > 0 ? fmt::format("at {:.0f}% of its roofline, set by {}",
                                               100 * task.rooflineSeconds / task.best(),
                                               task.isBoundByArithmetic ? "arithmetic" : "memory")
                                 : "no roofline is known";
    lines.push_back(
        fmt::format("  {:3.0f}% of the time, {}: {}", 100 * share, nearness, task.name));
  }
  return lines;
}

std::string adviceOnTime(const TuneStatus& status, const std::vector<Milestone>& milestones) {
  if (status.isSettled())
    return "More time is unlikely to help: no task that matters has gained for long.";
  const double neglected = shareOf(status, [](const TaskStatus& task) {
    return !task.exhausted && !task.isAtRoofline() && task.trials < kFewTrials;
  });
  if (neglected >= kNeglectedShare) {
    return fmt::format(
        "More time should help: {:.0f}% of the time is in tasks that had fewer than {} trials.",
        100 * neglected, kFewTrials);
  }
  double earlier = status.modelSeconds();
  for (const Milestone& milestone : milestones) {
    if (3 * milestone.spentSeconds <= 2 * status.seconds) earlier = milestone.modelSeconds;
  }
  const double gain = earlier / status.modelSeconds() - 1;
  return fmt::format("More time {}: the last third of the search gained {:.1f}%.",
                     gain >= kLateGain ? "should help" : "would add little", 100 * gain);
}

std::string adviceOnError(const TuneStatus& status) {
  const double share =
      shareOf(status, [](const TaskStatus& task) { return task.isBoundByArithmetic; });
  return fmt::format(
      "An error budget (--max-error) {}: {:.0f}% of the time is in tasks that arithmetic bounds.",
      share >= kArithmeticShareThatPays ? "should help" : "may add little", 100 * share);
}

}  // namespace

std::string verdictOf(const TuneStatus& status, const std::vector<Milestone>& milestones,
                      const std::optional<PairedTimes>& times, double kernelSpeedup,
                      bool canBeCheaper) {
  std::vector<std::string> lines = heavyTasksOf(status);
  lines.insert(lines.begin(), gainOf(times, kernelSpeedup));
  lines.push_back(adviceOnTime(status, milestones));
  const auto hasRoofline = [](const TaskStatus& task) { return task.rooflineSeconds > 0; };
  if (canBeCheaper && std::ranges::any_of(status.tasks, hasRoofline))
    lines.push_back(adviceOnError(status));
  return join(lines, "\n");
}

}  // namespace hone
