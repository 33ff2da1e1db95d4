#pragma once

#include "tuner/fleet/messages.h"
#include "tuner/task/node.h"

namespace hone {

/// A TuningNode that takes its orders as text, from a driver in another process.
class FleetNode {
 public:
  /// The first message is a NodeSetup, and the others are Orders. It replies even if it fails.
  std::string handle(const std::string& message);

 private:
  NodeReply setUp(const NodeSetup& setup);
  Answer answerTo(const std::string& message);

  std::optional<Runner> runner_;
  std::optional<TuningNode> node_;
};

}  // namespace hone
