#pragma once

#include <map>
#include <set>

#include "tuner/fleet/messages.h"

namespace hone {

/// Searches, builds and measures for a fleet's driver. It holds nothing that the driver cannot tell
/// another node, and never sees the database.
class FleetNode {
 public:
  /// The first message is a NodeSetup, and the others are Orders. Every failure is an Answer.
  std::string handle(const std::string& message);

 private:
  struct Search {
    Search(const TaskText& text, FleetNode& node);

    Task task;
    SearchSpace space;
    std::unique_ptr<Strategy> strategy;
    Measurer measurer;
    std::set<std::string> eliteHashes;
    std::string incumbentTrace;
  };

  Answer setUp(const std::string& message);
  Answer obey(const Order& order);
  void start(Search& search, const Order& order, Answer& answer);
  void propose(Search& search, const Order& order, Answer& answer);
  void measure(Search& search, const Order& order, Answer& answer);

  NodeSetup setup_;
  std::optional<Runner> runner_;
  Clock::time_point deadline_ = Clock::time_point::max();
  CostModel model_;
  std::map<int, TaskText> texts_;
  std::map<int, Search> searches_;
};

}  // namespace hone
