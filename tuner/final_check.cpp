#include "tuner/final_check.h"

namespace hone {

std::vector<std::string> revokeLosers(const ModelTimes& times, const Coverage& tuned,
                                      const Job& job, Database& database) {
  constexpr double kLeastGain = 1.02;
  constexpr int kMostWinners = 1000;
  const auto isFound = [&](const Trial& trial) { return trial.job == job.id && trial.speedup > 1; };
  std::vector<std::string> names;
  for (const AppliedTask& applied : tuned.tasks) {
    const Workload& workload = applied.task.workload;
    if (!applied.isExact() || !isFound(*applied.record) || !times.tasks.contains(workload.key))
      continue;
    const PairedTimes& own = times.tasks.at(workload.key);
    const bool sharesBlame = times.whole.isClearlySlower() && median(own.speedups()) < kLeastGain;
    if (!own.isClearlySlower() && !sharesBlame) continue;
    database.transaction([&] {
      for (const Trial& winner : database.best(workload.key, job.target, kMostWinners)) {
        if (isFound(winner))
          database.revoke(workload.key, job.target, winner.id, "no faster inside its model");
      }
    });
    names.push_back(workload.name);
  }
  return names;
}

}  // namespace hone
