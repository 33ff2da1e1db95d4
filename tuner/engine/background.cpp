#include "tuner/engine/background.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <list>
#include <thread>

#include "compiler/support/fork_safety.h"
#include "compiler/support/process.h"

namespace hone {
namespace {

constexpr double kSettlingSeconds = 0.25;
constexpr std::chrono::milliseconds kPollTime(5);

struct QueuedJob {
  explicit QueuedJob(BackgroundJob job) : job(std::move(job)) {}

  BackgroundJob job;
  Clock::time_point start = secondsFromNow(kSettlingSeconds);
  std::atomic<bool> isCancelled;
};

/// Under the brief lock. The first job is the one that runs, or is about to.
struct JobQueue {
  std::list<QueuedJob> jobs;
  bool isClosed = false;
};

/// It is never destroyed, since a session may be destroyed later still.
JobQueue* jobQueue = new JobQueue;

[[maybe_unused]] const int kForgetsJobs =
    pthread_atfork(nullptr, nullptr, [] { jobQueue = new JobQueue; });

void runQueued(QueuedJob& queued) try {
  const auto poll = [&] {
    if (queued.isCancelled) throw BackgroundJob::Cancelled();
  };
  for (poll(); Clock::now() < queued.start; poll()) std::this_thread::sleep_for(kPollTime);
  queued.job.run(poll);
} catch (const BackgroundJob::Cancelled&) {
  return;
}

void workOffQueue(QueuedJob* next) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (next != nullptr) {
    runQueued(*next);
    next->job.run = nullptr;
    const auto lock = lockBriefly();
    jobQueue->jobs.pop_front();
    next = jobQueue->jobs.empty() ? nullptr : &jobQueue->jobs.front();
  }
}

bool isOwnedBy(const QueuedJob& queued, const void* owner) {
  return owner == nullptr || queued.job.owner == owner;
}

void closeQueue() {
  std::unique_lock lock = lockBriefly();
  jobQueue->isClosed = true;
  lock.unlock();
  cancelBackgroundJobs(nullptr);
}

}  // namespace

void startInBackground(BackgroundJob job) {
  // This runs before the statics that a job uses are destroyed.
  [[maybe_unused]] static const int kCancelsAtExit = std::atexit(closeQueue);
  const auto lock = lockBriefly();
  std::list<QueuedJob>& jobs = jobQueue->jobs;
  if (jobQueue->isClosed) return;
  for (QueuedJob& queued : jobs) {
    if (queued.isCancelled || queued.job.owner != job.owner) continue;
    if (queued.job.key == job.key) return;
    if (queued.job.slot == job.slot) queued.isCancelled = true;
  }
  jobs.emplace_back(std::move(job));
  if (jobs.size() > 1) return;
  try {
    std::thread(workOffQueue, &jobs.front()).detach();
  } catch (const std::system_error&) {
    jobs.clear();  // A later run asks again.
  }
}

bool hasBackgroundJobs(const void* owner) {
  const auto lock = lockBriefly();
  return std::ranges::any_of(jobQueue->jobs,
                             [&](const QueuedJob& queued) { return isOwnedBy(queued, owner); });
}

void cancelBackgroundJobs(const void* owner) {
  std::list<QueuedJob> waiting;
  if (const auto lock = lockBriefly(); !jobQueue->jobs.empty()) {
    std::list<QueuedJob>& jobs = jobQueue->jobs;
    if (isOwnedBy(jobs.front(), owner)) jobs.front().isCancelled = true;
    for (auto queued = std::next(jobs.begin()); queued != jobs.end();) {
      const auto current = queued++;
      if (isOwnedBy(*current, owner)) waiting.splice(waiting.end(), jobs, current);
    }
  }
  while (hasBackgroundJobs(owner)) std::this_thread::sleep_for(kPollTime);
}

}  // namespace hone
