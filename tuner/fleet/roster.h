#pragma once

#include <map>

#include "tuner/fleet/fleet.h"
#include "tuner/fleet/messages.h"
#include "tuner/job/crew.h"
#include "tuner/job/options.h"

namespace hone {

/// The crew of a job on a fleet: those of its nodes that are fit for the target.
class Roster : public Crew {
 public:
  /// Waits until the nodes that are there are set up. Fails if none is fit. `options` must outlive
  /// this object.
  Roster(Fleet& fleet, const NodeSetup& setup, const TuneOptions& options);

  int size() const override { return count(nodes_); }
  bool isReferee(int node) const override { return referee_ == node; }
  std::vector<int> idle() const override;
  double marginSeconds(int node) const override;
  void send(int node, Order order) override;
  /// Meanwhile it sets up the nodes that join.
  std::optional<Report> receive() override;
  std::optional<Roofline> roofline() override { return roofline_; }
  WorkerLoad load() const override;

  std::string refereeHost() const { return nodes_.at(referee_.value()).host; }

  /// Waits for the orders that are still out, and drops their answers.
  void awaitAll();
  void dismissAll();

  /// For WorkerOptions::relay. The referee holds the workers.
  std::string relay(RelayedRequest request);

 private:
  struct Node {
    std::string name;
    std::string host;  ///< Empty until it is set up.
    std::optional<Clock::time_point> busySince;
  };

  std::optional<Report> take(const FleetEvent& event);
  std::optional<Report> takeReply(int id, const std::string& text);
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
  std::string relayed_;  ///< From the latest reply.
  bool hasStarted_ = false;
};

}  // namespace hone
