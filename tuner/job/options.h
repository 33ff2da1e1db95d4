#pragma once

#include "extract/tasks.h"
#include "search/strategies/strategy.h"
#include "tuner/job/status.h"
#include "tuner/measure/measurer.h"

namespace hone {

struct TuneOptions {
  Sampling sampling;
  int earlyStopping = 0;    ///< If above 0, a task ends after this many trials without a gain.
  bool usesBudget = false;  ///< The job goes on although all its tasks are settled.
  /// By workload key, how many calls a task should count as in place of its weight.
  std::map<std::string, double> spareWeights;

  double reservedSeconds = 0;  ///< Of the budget, for what the caller does afterwards.
  uint64_t seed = 0;
  StrategyFactory makeStrategy = makeEvolutionarySearch;
  /// Only a local job heeds these.
  std::function<Customs(const Task&)> customsFor = [](const Task&) { return Customs(); };

  std::function<bool()> isInterrupted = [] { return false; };
  /// Called after each round, once its trials are stored.
  std::function<void(const TuneStatus&)> onRound = [](const TuneStatus&) {};
  /// Called for each of those trials.
  std::function<void(const Task&, const Trial&)> onTrial = [](const Task&, const Trial&) {};
  std::function<void(const std::string&)> onWarning = [](const std::string&) {};
};

}  // namespace hone
