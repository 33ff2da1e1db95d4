#pragma once

#include <deque>
#include <map>
#include <unordered_set>

#include "tuner/fleet/messages.h"

namespace hone {

/// What a fleet has tried and found, and how much of that each node has been told.
class Bulletin {
 public:
  explicit Bulletin(int tasks) : tasks_(tasks) {}

  /// False if that code was measured, or given to a node, before.
  bool claim(int task, const std::string& codeHash);

  /// For the searches of this task, and for the cost models.
  void addResult(int task, const Trial& trial);
  void addSample(const std::string& workloadKey, const Trial& trial);

  /// True the first time for each node and task.
  bool meets(int node, int task) { return readers_[node].hashes.try_emplace(task, 0).second; }

  /// Adds to `order` what is new to `node`.
  void brief(int node, Order& order);

 private:
  struct TaskNews {
    std::unordered_set<std::string> claimed;
    std::vector<const std::string*> inOrder;
    std::vector<Observation> elites;
  };

  struct Reader {
    std::map<int, size_t> hashes;  ///< How many it has, by task.
    int64_t samples = 0;
  };

  std::vector<TaskNews> tasks_;
  std::deque<Observation> samples_;
  int64_t samplesEver_ = 0;
  std::map<int, Reader> readers_;
};

}  // namespace hone
