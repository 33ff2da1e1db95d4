#include "tuner/job/status.h"

#include <algorithm>

namespace hone {

double TuneStatus::modelSeconds() const {
  double total = 0;
  for (const TaskStatus& task : tasks) total += task.weight * task.best();
  return total;
}

double TuneStatus::untunedModelSeconds() const {
  double total = 0;
  for (const TaskStatus& task : tasks) total += task.weight * task.best() * task.speedup;
  return total;
}

bool TuneStatus::isSettled() const {
  constexpr double kNegligibleShare = 0.01;
  return unsettledShare(tasks) < kNegligibleShare;
}

int TuneStatus::validTasks() const {
  return static_cast<int>(
      std::ranges::count_if(tasks, [](const TaskStatus& task) { return task.best() > 0; }));
}

}  // namespace hone
