#pragma once

#include "tuner/fleet/messages.h"
#include "tuner/task/node.h"

namespace hone {

/// A TuningNode that takes its orders as text, from a driver in another process.
class FleetNode {
 public:
  /// The first message is a NodeSetup. It replies even if it fails.
  std::string handle(const std::string& message);

 private:
  NodeReply setUp(const NodeSetup& setup);
  NodeReply replyTo(const std::string& message);
  std::string relay(const RelayedRequest& request);

  std::optional<Runner> runner_;
  std::optional<TuningNode> node_;
  std::map<int, WorkerConnection> lines_;
};

}  // namespace hone
