#pragma once

#include <set>

#include "database/database.h"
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
  Sampling sampling;
};

/// A cost model that holds the latest trials on `target`, whichever models they were for.
CostModel learnFrom(Database& database, const Target& target);

struct StartOptions {
  bool afresh = false;  ///< Takes every record for one from elsewhere.
  bool withSeeds = true;
};

/// The search for one task. Each call is one round, and returns trials for the caller to store.
class TaskTuner {
 public:
  TaskTuner(const Task& task, TuningBench& bench, const StrategyFactory& makeStrategy,
            uint64_t seed);

  /// Finds the first incumbent: the best record of this host and code generator that is right, or
  /// else the default schedule.
  std::vector<Trial> start(const StartOptions& options = {});

  /// Leads are what was good elsewhere, and has not been measured here: the winners of other hosts,
  /// code generators and targets, and seeds.
  bool hasLeads() const { return !leads_.empty(); }
  std::vector<Trial> followLeads(int limit);

  std::vector<Trial> search(int limit);

  /// One step of coordinate descent from the incumbent; no trials once it is a local optimum.
  std::vector<Trial> refine(int limit);

  const std::optional<Incumbent>& incumbent() const { return measurer_.incumbent(); }

  /// What start() had to say about stored records.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  struct Lead {
    Candidate candidate;
    std::string origin;
    std::string recordId;  ///< Of a record of this target, which a wrong result revokes.
  };

  void adoptOrFollow(const Trial& record, const Candidate& standard, bool afresh);
  void addLead(Result<Candidate> candidate, const std::string& origin, const std::string& id = "");
  void addLeadsFromOtherTargets();
  void addSeeds();
  std::vector<Trial> measure(const std::vector<Candidate>& candidates, const std::string& origin);

  const Task& task_;
  TuningBench& bench_;
  SearchSpace space_;
  std::unique_ptr<Strategy> strategy_;
  Measurer measurer_;
  std::vector<Lead> leads_;
  std::set<std::string> measuredHere_;  ///< Code hashes, while the leads are gathered.
  std::vector<std::string> warnings_;
};

}  // namespace hone
