#pragma once

#include <map>

#include "tuner/fleet/fleet.h"
#include "tuner/fleet/messages.h"

namespace hone {

/// What came of a node's order.
struct Report {
  int node = 0;
  Answer answer;  ///< If the node is gone, its `failure` says why.
};

/// The nodes of a fleet that are fit for a target. One of them, the referee, confirms every winner.
class Roster {
 public:
  /// Waits until the nodes that are there are set up. Fails if none is fit.
  Roster(Fleet& fleet, NodeSetup setup, const TuneOptions& options);

  bool isEmpty() const { return nodes_.empty(); }
  bool isReferee(int node) const { return referee_ == node; }
  std::string refereeHost() const { return nodes_.at(referee_.value()).host; }
  const std::optional<Roofline>& roofline() const { return roofline_; }
  WorkerLoad load() const;

  /// The nodes without an order, the referee first.
  std::vector<int> idle() const;

  void send(int node, Order order);

  /// Waits up to `seconds`, and meanwhile sets up the nodes that join.
  std::optional<Report> receive(double seconds);

  void dismissAll();

 private:
  struct Node {
    std::string name;
    std::string host;  ///< Empty until it is set up.
    std::optional<Clock::time_point> busySince;
  };

  std::optional<Report> take(const FleetEvent& event);
  std::optional<Report> remove(int node, const std::string& cause);
  void leaveOut(const std::string& text);
  void chooseReferee();

  Fleet& fleet_;
  std::string setup_;
  const TuneOptions& options_;
  double patienceSeconds_;
  std::map<int, Node> nodes_;
  std::map<int, WorkerLoad> loads_;
  std::optional<int> referee_;
  std::optional<Roofline> roofline_;
  std::vector<std::string> leftOut_;
  bool hasStarted_ = false;
};

}  // namespace hone
