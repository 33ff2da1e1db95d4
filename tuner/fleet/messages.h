#pragma once

#include "tuner/ledger.h"

// What a fleet's driver and nodes say to each other. Both are of one release, so none of this is a
// stable format.
namespace hone {

/// The first message to a node.
struct NodeSetup {
  Target target;
  Sampling sampling;
  std::string tuner;
  int64_t workerMemoryBytes = 0;
};

/// A trial as a search or a cost model needs it.
struct Observation {
  std::string subject;  ///< The trace, or for a cost model the workload's key.
  std::string content;  ///< The code hash, or the features.
  double time = 0;
};

/// A task, for a node that has not had it yet.
struct TaskText {
  Workload workload;
  std::vector<std::string> constants;  ///< In base64; empty for those that do not matter.
  uint64_t seed = 0;
};

enum class Duty : uint8_t {
  Start,    ///< Adopt the first of `records` that is right, or else measure the default schedule.
  Propose,  ///< Search for `limit` candidates.
  Measure,  ///< Build and measure `traces` against the incumbent, which is in `records`.
};

struct Order {
  Duty duty = Duty::Start;
  int task = 0;
  std::vector<TaskText> introduction;  ///< One, or none.
  double secondsLeft = 0;
  std::vector<Trial> records;
  std::vector<std::string> traces;

  int limit = 0;
  bool refines = false;
  /// What the fleet has done since this node last proposed.
  std::vector<std::string> takenHashes;
  std::vector<Observation> elites;
  std::vector<Observation> samples;
  std::vector<SimilarTrace> similar;
};

struct Answer {
  std::string unfitness;  ///< Why this node must be left out.
  std::string failure;    ///< Why this order could not be carried out.
  bool wasStopped = false;

  std::string host;  ///< For a setup, as is the next, of which there is one or none.
  std::vector<Roofline> roofline;

  std::vector<Observation> proposals;
  std::vector<Trial> trials;
  std::string adoptedId;
  std::vector<Refusal> refusals;
  Demand demand;  ///< Of the node's incumbent.
  WorkerLoad load;
};

/// A setup carries the release of its sender, and decodeSetup() fails on another.
std::string encode(NodeSetup setup);
std::string encode(Order order);
std::string encode(Answer answer);
NodeSetup decodeSetup(const std::string& text);
Order decodeOrder(const std::string& text);
Answer decodeAnswer(const std::string& text);

}  // namespace hone
