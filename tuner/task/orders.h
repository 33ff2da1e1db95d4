#pragma once

#include "tuner/task/opening.h"

// What a job tells a node to do, and what the node answers.
namespace hone {

/// The most candidates of one round.
constexpr int kRoundTrials = 12;

/// One of the fastest trials of a task, for a strategy to go on from.
struct Elite {
  std::string codeHash;
  std::vector<Decision> decisions;
  double time = 0;  ///< The default schedule's is 1.
};

/// A trial of any task, for a cost model to learn from.
struct CostSample {
  std::string group;     ///< The times of one group compare.
  std::string features;  ///< As the database holds them.
  double time = 0;
};

/// What a node should know before it searches.
struct Briefing {
  std::vector<Fingerprint> taken;   ///< The task's candidates that it has not been told of.
  std::vector<CostSample> samples;  ///< The job's trials that it has not been told of.
  std::vector<Elite> elites;
  std::vector<SimilarTrace> similar;  ///< The winners of the workloads that are most like this one.
};

struct Assignment {
  Task task;
  uint64_t seed = 0;
};

enum class Duty : uint8_t {
  Start,    ///< Adopt the first of `records` that is right, or else measure the default schedule.
  Propose,  ///< Read `briefing`, and search for up to `limit` candidates.
  Measure,  ///< Build `proposals`, and measure them against `best`.
};

struct Order {
  Duty duty = Duty::Start;
  int task = 0;
  std::optional<Assignment> assignment;  ///< Set until the node has done something for this task.
  double secondsLeft = 0;
  std::optional<Trial> best;  ///< The task's incumbent.

  std::vector<Trial> records;

  Briefing briefing;
  int limit = 0;
  bool refines = false;  ///< Search by coordinate descent from `best`.

  std::vector<Proposal> proposals;
};

struct Answer {
  std::string failure;      ///< Why the order could not be carried out.
  bool wasStopped = false;  ///< The job ended before anything came of the order.

  std::vector<Proposal> proposals;
  std::vector<Trial> trials;
  std::string adoptedId;          ///< The record that a start made the incumbent.
  std::vector<Refusal> refusals;  ///< The records that it passed over.

  Demand demand;    ///< What the node's incumbent needs of the machine.
  WorkerLoad load;  ///< How the node's worker has fared in the whole job.
};

}  // namespace hone
