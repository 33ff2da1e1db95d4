#include "tuner/job/running_job.h"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <random>

#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"

namespace hone {
namespace {

/// For this long after its deadline, a command still means that job rather than the next night's.
constexpr double kSameNightSeconds = 6 * 3600;

Job describeJob(const std::vector<Task>& tasks, const Target& target, const JobRequest& request) {
  std::random_device device;
  Job job{.id = fmt::format("{:08x}{:08x}", device(), device()),
          .model = std::filesystem::path(request.model).filename(),
          .extents = request.extents,
          .target = target,
          .budget = request.budget,
          .started = unixTime() - secondsSince(request.start)};
  std::string command = fmt::format("{} {} {} {}", print(target), job.budget.trials,
                                    job.budget.seconds, request.settings);
  for (const Task& task : tasks) {
    job.tasks.push_back({task.workload.key, task.weight});
    command += fmt::format(" {} {}", task.workload.key, task.weight);
  }
  job.key = stableHash(command);
  return job;
}

}  // namespace

RunningJob::RunningJob(Database& database, const std::vector<Task>& tasks, const Target& target,
                       const JobRequest& request)
    : database_(database),
      locks_(database.path(), true),
      state_(describeJob(tasks, target, request)),
      processStart_(request.start) {
  // In one transaction, no job can finish between being read and being claimed.
  database.transaction([&] {
    std::optional<Job> finished;
    for (const Job& job : database.jobs(state_.key)) {
      const double overdue = job.budget.deadline > 0 ? unixTime() - job.budget.deadline : -1;
      if (overdue > kSameNightSeconds || (job.finished && !job.stopCause.empty())) continue;
      if (job.finished || overdue >= 0) {
        finished = job;
      } else if (start_ == Start::New && locks_.claim(job.id)) {
        start_ = Start::Resumed;
        state_ = job;
      }
    }
    if (start_ == Start::New && finished && !request.again) {
      start_ = Start::Finished;
      state_ = *finished;
      return;
    }
    locks_.claim(state_.id);
    earlierSeconds_ = state_.spentSeconds;
    state_.target = target;  // A stored one has its identity, but not its registers and caches.
    state_.host = database.homeHost();
    state_.stopCause.clear();
    for (const Task& task : tasks) database.put(task.workload);
    save();
  });
}

void RunningJob::setTasks(const std::vector<Task>& tasks) {
  state_.tasks.clear();
  database_.transaction([&] {
    for (const Task& task : tasks) {
      state_.tasks.push_back({task.workload.key, task.weight});
      database_.put(task.workload);
    }
    save();
  });
}

double RunningJob::spentSeconds() const { return earlierSeconds_ + secondsSince(processStart_); }

double RunningJob::secondsLeft() const {
  const Budget& budget = state_.budget;
  return std::min(budget.seconds > 0 ? budget.seconds - spentSeconds() : HUGE_VAL,
                  budget.deadline > 0 ? budget.deadline - unixTime() : HUGE_VAL);
}

int64_t RunningJob::trialsLeft() const {
  return state_.budget.trials > 0 ? state_.budget.trials - state_.trials : INT32_MAX;
}

void RunningJob::save() {
  state_.spentSeconds = spentSeconds();
  state_.updated = unixTime();
  database_.put(state_);
}

}  // namespace hone
