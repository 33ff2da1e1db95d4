#include "tuner/report/overview.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "database/locks.h"
#include "tuner/measure/noise.h"

namespace hone {
namespace {

void addTask(Database& database, const JobTask& task, const std::string& jobId,
             Overview& overview) {
  const std::string& key = task.workloadKey;
  TaskOverview& added = overview.tasks.emplace_back(
      TaskOverview{database.workload(key).value_or(Workload{.key = key, .name = key}), task.weight,
                   std::nullopt, database.tally(key, overview.target, jobId)});
  for (const Trial& best : database.best(key, overview.target, 1)) added.best = best;
}

}  // namespace

int64_t TaskOverview::trials() const {
  int64_t total = 0;
  for (const Tally& tally : tallies) total += tally.trials;
  return total;
}

int64_t TaskOverview::failures() const {
  int64_t total = 0;
  for (const Tally& tally : tallies) total += tally.outcome == Outcome::Timed ? 0 : tally.trials;
  return total;
}

double Overview::seconds() const {
  double total = 0;
  for (const TaskOverview& task : tasks) total += task.seconds();
  return total;
}

double Overview::untunedSeconds() const {
  double total = 0;
  for (const TaskOverview& task : tasks)
    total += task.best ? task.seconds() * task.best->speedup : 0;
  return total;
}

std::string Overview::warningOfNoise() const {
  return jobs.empty() ? "" : noiseWarning(jobs.back());
}

Overview overviewOf(Database& database, const Job& job) {
  Overview overview{job.target, {job}};
  for (const JobTask& task : job.tasks) addTask(database, task, job.id, overview);
  return overview;
}

std::vector<Overview> overviewsOf(Database& database) {
  std::vector<Overview> overviews;
  const auto overviewFor = [&](const Target& target,
                               const std::vector<JobTask>* tasks) -> Overview& {
    const auto found = std::ranges::find_if(overviews, [&](const Overview& one) {
      return one.target.isSameAs(target) &&
             (tasks == nullptr ? one.jobs.empty() : one.jobs[0].tasks == *tasks);
    });
    return found != overviews.end() ? *found : overviews.emplace_back(target);
  };
  for (const Job& job : database.jobs()) overviewFor(job.target, &job.tasks).jobs.push_back(job);
  std::ranges::stable_sort(overviews, std::greater(),
                           [](const Overview& one) { return one.jobs.back().started; });
  std::multimap<std::string, Target> covered;
  for (Overview& overview : overviews) {
    for (const JobTask& task : overview.jobs[0].tasks) {
      addTask(database, task, "", overview);
      covered.emplace(task.workloadKey, overview.target);
    }
  }
  for (const StoredTask& stored : database.tasks()) {
    const auto [first, last] = covered.equal_range(stored.workload.key);
    if (std::none_of(first, last,
                     [&](const auto& one) { return one.second.isSameAs(stored.target); }))
      addTask(database, {stored.workload.key}, "", overviewFor(stored.target, nullptr));
  }
  return overviews;
}

std::string describe(const Target& target) {
  return fmt::format("{}{}, {} core{}", target.isC() ? "C for " : "", printable(target.cpu),
                     target.cores, target.cores == 1 ? "" : "s");
}

std::string describe(const Budget& budget) {
  std::vector<std::string> limits;
  if (budget.seconds > 0) limits.push_back(printDuration(budget.seconds));
  if (budget.trials > 0) limits.push_back(fmt::format("{} trials", budget.trials));
  if (budget.deadline > 0) limits.push_back("until " + printTime(budget.deadline));
  return join(limits, " or ");
}

std::string_view stateOf(const Job& job, const std::string& database) {
  if (job.finished) return job.stopCause.empty() ? "finished" : "failed";
  return JobLocks(database, false).isClaimed(job.id) ? "running" : "stopped";
}

}  // namespace hone
