#pragma once

#include <deque>
#include <map>
#include <unordered_set>

#include "tuner/task/orders.h"

namespace hone {

/// What a job has tried and found, and how much of that each node has been told.
class Bulletin {
 public:
  /// Starts with the latest trials on `target` as samples, whichever models they were for.
  Bulletin(int tasks, Database& database, const Target& target);

  /// False if that code was measured, or given to a node, before.
  bool claim(int task, const Fingerprint& fingerprint);

  /// A trial of this job or an earlier one, for the searches of its task.
  void addResult(int task, const Trial& trial);

  /// A trial for the cost models. Its time is relative to one that was measured on `host`.
  void addSample(const std::string& workloadKey, const std::string& host, const Trial& trial);

  /// What is new to `node`, which counts as told from then on.
  Briefing brief(int node, int task);

 private:
  struct FormedElite {
    Elite elite;
    size_t form = 0;
  };

  struct TaskNews {
    std::unordered_set<std::string> claimedCode;
    std::vector<Fingerprint> claimed;           ///< In the order of the claims.
    std::multimap<double, FormedElite> elites;  ///< By their times.
  };

  /// How much a node has been told.
  struct Reader {
    std::map<int, size_t> claims;  ///< By task.
    int64_t samples = 0;
  };

  std::vector<TaskNews> tasks_;
  std::deque<CostSample> samples_;
  int64_t samplesEver_ = 0;
  std::map<int, Reader> readers_;
};

}  // namespace hone
