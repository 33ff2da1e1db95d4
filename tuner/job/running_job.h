#pragma once

#include "compiler/support/process.h"
#include "database/database.h"
#include "database/locks.h"
#include "extract/tasks.h"

namespace hone {

struct JobRequest {
  std::string model;
  Budget budget;
  std::string settings;  ///< Whatever else tells this command from another.
  bool again = false;    ///< Starts a new job even if an equal one has finished.
  Clock::time_point start = Clock::now();
  std::string extents;
};

/// This process's part of a job: its claim on it, and its share of the budget.
class RunningJob {
 public:
  enum class Start : uint8_t { New, Resumed, Finished };

  /// Takes over an equal job that no process runs, or else starts one.
  RunningJob(Database& database, const std::vector<Task>& tasks, const Target& target,
             const JobRequest& request);

  /// If it is Finished, `state()` is that job, and there is nothing to run.
  Start start() const { return start_; }
  Database& database() const { return database_; }
  Job& state() { return state_; }

  /// Replaces the tasks, and keeps the key by which an equal command finds the job.
  void setTasks(const std::vector<Task>& tasks);

  double spentSeconds() const;
  double secondsLeft() const;
  int64_t trialsLeft() const;

  void save();

 private:
  Database& database_;
  JobLocks locks_;
  Job state_;
  Start start_ = Start::New;
  Clock::time_point processStart_;
  double earlierSeconds_ = 0;
};

}  // namespace hone
