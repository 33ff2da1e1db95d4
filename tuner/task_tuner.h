#pragma once

#include "search/strategy.h"
#include "tuner/opening.h"

namespace hone {

constexpr int kRoundTrials = 12;

using StrategyFactory =
    std::function<std::unique_ptr<Strategy>(const SearchSpace&, const CostModel&, uint64_t seed)>;

/// By the names of --tuner.
StrategyFactory strategyNamed(const std::string& name);

/// By the workload rather than its position, so that a task is searched alike in every model.
uint64_t seedFor(const Task& task, uint64_t seed);

/// In units of the default schedule's, which unlike seconds carry over from job to job. Nothing for
/// a failure or a revoked winner.
std::optional<double> timeOf(const Trial& trial);

/// The winners of the workloads that are most like `task`, for a strategy to try.
std::vector<SimilarTrace> similarTo(const Task& task, const Target& target, Database& database);
void suggest(const std::vector<SimilarTrace>& traces, Strategy& strategy);

/// What the tasks of one job share.
struct TuningBench {
  const Target& target;
  Database& database;
  CostModel model;
  Runner& runner;
  Sampling sampling;
};

/// A cost model that holds the latest trials on `target`, whichever models they were for.
CostModel learnFrom(Database& database, const Target& target);

/// The search for one task. Each call is one round, and returns trials for the caller to store.
class TaskTuner {
 public:
  TaskTuner(const Task& task, TuningBench& bench, const StrategyFactory& makeStrategy,
            uint64_t seed);

  /// Finds the first incumbent: the best record of the home host and this code generator that is
  /// right, or else the default schedule.
  std::vector<Trial> start(const StartOptions& options = {});

  bool hasLeads() const { return !leads_.empty(); }
  std::vector<Trial> followLeads(int limit);

  std::vector<Trial> search(int limit);

  /// One step of coordinate descent from the incumbent; no trials once it is a local optimum.
  std::vector<Trial> refine(int limit);

  const std::optional<Incumbent>& incumbent() const { return measurer_.incumbent(); }

  /// What start() had to say about stored records.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<Trial> measure(const std::vector<Candidate>& candidates, const std::string& origin);

  const Task& task_;
  TuningBench& bench_;
  SearchSpace space_;
  std::unique_ptr<Strategy> strategy_;
  Measurer measurer_;
  std::vector<Lead> leads_;
  std::vector<std::string> warnings_;
};

}  // namespace hone
