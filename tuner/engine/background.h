// The work that the sessions of a process leave for later. One job runs at a time, on a thread that
// exists only while there are jobs. A forked child starts without any, and an exit cancels all.
#pragma once

#include <functional>
#include <string>

namespace hone {

struct BackgroundJob {
  /// What `poll` throws when the job is no longer wanted.
  struct Cancelled {};

  const void* owner = nullptr;
  std::string slot;  ///< A job takes the place of another in its slot,
  std::string key;   ///< unless that has the same key.
  std::function<void(const std::function<void()>& poll)> run;
};

/// It starts after a short wait, since a further run may soon show that another job is needed.
void startInBackground(BackgroundJob job);

bool hasBackgroundJobs(const void* owner);

/// Returns once none of them runs.
void cancelBackgroundJobs(const void* owner);

}  // namespace hone
