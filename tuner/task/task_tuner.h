#pragma once

#include <set>

#include "tuner/task/orders.h"

namespace hone {

/// What the tasks of one node share.
struct TuningBench {
  Target target;
  Runner& runner;
  Sampling sampling;
  StrategyFactory makeStrategy = makeEvolutionarySearch;
  std::function<Customs(const Task&)> customsFor = [](const Task&) { return Customs(); };
  CostModel model;
};

/// Searches and measures the candidates of one task on one node. It never sees the database.
class TaskTuner {
 public:
  /// `bench` must outlive this object.
  TaskTuner(const Assignment& assignment, TuningBench& bench);

  /// Makes the first of `records` that is right the incumbent, or else measures the default.
  Answer start(const std::vector<Trial>& records);

  std::vector<Proposal> propose(const Order& order);

  /// Makes `best`, which may have won on another node, the incumbent.
  void follow(const Trial& best);

  /// One trial for each proposal, unless the runner stops.
  std::vector<Trial> measure(const std::vector<Proposal>& proposals);

  const std::optional<Incumbent>& incumbent() const { return measurer_.incumbent(); }

 private:
  void learn(const Briefing& briefing);
  std::vector<Trial> measureCandidates(const std::vector<Candidate>& candidates);

  TuningBench& bench_;
  SearchSpace space_;
  SearchSpace searched_;  ///< With the user's customs, which the default schedule knows nothing of.
  std::unique_ptr<Strategy> strategy_;
  Measurer measurer_;
  std::string incumbentTrace_;
  std::set<std::string> knownElites_;
  /// The latest proposals by their traces, so that measuring them here need not lower them again.
  std::map<std::string, Candidate> proposed_;
};

}  // namespace hone
