#include "tuner/job/task_scheduler.h"

#include <cmath>
#include <utility>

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

/// The rounds in which a task's other forms are first measured.
constexpr int kOpeningRounds = 3;

/// A task is stale after this many trials without a gain, if those are half of all its trials too.
constexpr int kPatience = 240;
constexpr int kPatienceAtRoofline = 48;

double callsOf(const TaskStatus& task) {
  constexpr double kCallsOfUnusedTask = 0.1;
  return task.spareWeight.value_or(task.weight > 0 ? task.weight : kCallsOfUnusedTask);
}

/// Seconds of model time that another round should save: the recent trend, plus a hope that fades.
double expectedGain(const TaskStatus& task) {
  const int rounds = count(task.history);
  if (task.best() == 0) return rounds < kRoundsWithoutResult ? HUGE_VAL : 0;
  const double before = task.history[std::max(rounds - 1 - kWindow, 0)];
  const double trend = std::max(before - task.best(), 0.0) / kWindow;
  const double hope = kOptimism * task.best() / (rounds + task.earlierRounds);
  // Rounds that are running may take the same gain first.
  return callsOf(task) * (kTrendWeight * trend + hope) / (1 + task.runningRounds);
}

}  // namespace

void TaskStatus::addRound(double bestSeconds) {
  history.push_back(bestSeconds);
  if (count(history) <= kWindow + 1) return;
  history.erase(history.begin());
  ++earlierRounds;
}

void TaskStatus::correctScale(double measured) {
  // Noise only ever adds time, so the scale only falls.
  constexpr double kDisturbed = 1.25;
  if (kDisturbed * measured > scale) return;
  const double change = measured / std::exchange(scale, measured);
  storedSeconds *= change;
  for (double& seconds : history) seconds *= change;
}

bool TaskStatus::isAtRoofline() const {
  return best() > 0 && rooflineSeconds >= kNearRoofline * best() &&
         count(history) + earlierRounds > kOpeningRounds;
}

bool TaskStatus::isStale() const {
  return trialsSinceGain >=
         (isAtRoofline() ? kPatienceAtRoofline : std::max(kPatience, trials / 2));
}

bool TaskStatus::isSettled() const { return exhausted || (isStale() && refined); }

double unsettledShare(const std::vector<TaskStatus>& tasks) {
  double all = 0;
  double unsettled = 0;
  for (const TaskStatus& task : tasks) {
    if ((task.history.empty() || task.hasLeads || task.best() == 0) && !task.exhausted) return 1;
    all += callsOf(task) * task.best();
    unsettled += task.isSettled() ? 0 : callsOf(task) * task.best();
  }
  return all > 0 ? unsettled / all : 0;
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
           return std::tuple(task.storedSeconds == 0, task.weight > 0, callsOf(task) * task.flops);
         });
  if (next) return next;
  prefer([](const TaskStatus& task) { return task.hasLeads; },
         [](const TaskStatus& task) {
           return std::pair(task.weight > 0, callsOf(task) * task.best());
         });
  if (next) return next;
  prefer([](const TaskStatus&) { return true; },
         [&](const TaskStatus& task) {
           const bool waits = task.isSettled() || (task.isAtRoofline() && !task.isStale()) ||
                              (refining && task.refined);
           return std::tuple(!task.isSettled(), !waits, expectedGain(task));
         });
  return next;
}

}  // namespace hone
