#include "tuner/job/task_scheduler.h"

#include <cmath>

#include "compiler/support/arithmetic.h"

namespace hone {
namespace {

constexpr int kWindow = 3;
constexpr int kRoundsWithoutResult = 3;
constexpr double kNearRoofline = 0.96;

/// The hoped-for gain of a first round, as a share of the task's time.
constexpr double kOptimism = 0.1;

/// The share of its recent gains that a task is expected to repeat.
constexpr double kTrendWeight = 0.5;

/// A task that the model calls only under another error budget counts as this share of a call.
constexpr double kSpareWeight = 0.1;

/// Seconds of model time that another round should save: the recent trend, plus a hope that fades.
double expectedGain(const TaskStatus& task) {
  const int rounds = count(task.history);
  if (task.best() == 0) return rounds < kRoundsWithoutResult ? HUGE_VAL : 0;
  const double before = task.history[std::max(rounds - 1 - kWindow, 0)];
  const double trend = std::max(before - task.best(), 0.0) / kWindow;
  const double hope = kOptimism * task.best() / (rounds + task.earlierRounds);
  // Rounds that are running may take the same gain first.
  return std::max<double>(task.weight, kSpareWeight) * (kTrendWeight * trend + hope) /
         (1 + task.runningRounds);
}

}  // namespace

void TaskStatus::addRound(double bestSeconds) {
  history.push_back(bestSeconds);
  if (count(history) <= kWindow + 1) return;
  history.erase(history.begin());
  ++earlierRounds;
}

std::optional<int> nextTask(const std::vector<TaskStatus>& tasks, bool refining,
                            const std::function<bool(int)>& isAllowed) {
  std::optional<int> next;
  const auto prefer = [&](const auto& eligible, const auto& score) {
    for (int i = 0; i < count(tasks); ++i) {
      if (!tasks[i].exhausted && (!isAllowed || isAllowed(i)) && eligible(tasks[i]) &&
          (!next || score(tasks[i]) > score(tasks[*next])))
        next = i;
    }
  };
  // Tasks without any record go first, and the largest of them, in case the budget ends early.
  prefer([](const TaskStatus& task) { return task.history.empty(); },
         [](const TaskStatus& task) {
           return std::pair(task.storedSeconds == 0, task.weight * task.flops);
         });
  if (next) return next;
  prefer([](const TaskStatus& task) { return task.hasLeads; },
         [](const TaskStatus& task) { return task.weight * task.best(); });
  if (next) return next;
  prefer([](const TaskStatus&) { return true; },
         [&](const TaskStatus& task) {
           const bool atRoofline =
               task.best() > 0 && task.rooflineSeconds >= kNearRoofline * task.best();
           return std::pair(!atRoofline && !(refining && task.refined), expectedGain(task));
         });
  return next;
}

}  // namespace hone
