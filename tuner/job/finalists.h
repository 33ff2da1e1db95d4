// A task's last word is spoken inside its model, where other kernels share its caches and threads.
#pragma once

#include "tuner/job/model_timer.h"

namespace hone {

/// Up to `limit` trials from this host that came close to `best`: first the fastest of each other
/// form, as those differ most in what they ask of the caches.
std::vector<Trial> runnersUp(Database& database, const std::string& workloadKey,
                             const Target& target, const Trial& best, int limit);

/// The seconds of all the calls of one task, in each lap, under several of its schedules.
struct Contest {
  std::vector<double> best;
  std::vector<double> untuned;  ///< Empty if the untuned model lacks the task.
  std::vector<std::pair<Trial, std::vector<double>>> others;
};

/// Makes the fastest of a contest the task's record: it stores a runner-up as a new winner, or
/// revokes the winners of `job`. If the whole model is slower than the untuned one, a winner must
/// be faster to stay. Returns what it did as a sentence; nothing if the best record stands.
std::string settleContest(const Contest& contest, const AppliedTask& applied, bool isModelSlower,
                          Job& job, Database& database);

}  // namespace hone
