#pragma once

#include "extract/tasks.h"
#include "search/strategy.h"
#include "tuner/measurer.h"

namespace hone {

using StrategyFactory =
    std::function<std::unique_ptr<Strategy>(const SearchSpace&, const CostModel&, uint64_t seed)>;

/// What the tasks of one job share.
struct TuningBench {
  const Target& target;
  Database& database;
  CostModel model;
  Runner runner;
};

/// A cost model that holds the latest trials on `target`, whichever models they were for.
CostModel learnFrom(Database& database, const Target& target);

/// The search for one task. Each call is one round, and returns its trials once they are stored.
class TaskTuner {
 public:
  TaskTuner(const Task& task, TuningBench& bench, const StrategyFactory& makeStrategy,
            uint64_t seed, double timeout);

  /// Finds the first incumbent: the best record that is right here, or else the default schedule.
  std::vector<Trial> start();

  std::vector<Trial> search(int limit);

  /// One step of coordinate descent from the incumbent; no trials once it is a local optimum.
  std::vector<Trial> refine(int limit);

  const std::optional<Incumbent>& incumbent() const { return measurer_.incumbent(); }

 private:
  Result<Candidate> replay(const Trial& trial) const;

  std::vector<Trial> measure(const std::vector<Candidate>& candidates);

  const Task& task_;
  TuningBench& bench_;
  SearchSpace space_;
  std::unique_ptr<Strategy> strategy_;
  Measurer measurer_;
};

}  // namespace hone
