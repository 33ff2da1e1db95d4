#pragma once

#include "tuner/device/connection.h"
#include "tuner/measure/roofline.h"
#include "tuner/task/orders.h"

// The text that passes between a fleet's driver and its nodes. Both are of one release, so none of
// it is a stable format.
namespace hone {

/// The first message to a node. Later ones are Orders, or requests for its workers.
struct NodeSetup {
  Target target;
  Sampling sampling;
  std::string tuner;  ///< The name of the strategy.
  int64_t workerMemoryBytes = 0;
};

/// A node's reply to any message.
struct NodeReply {
  std::string unfitness;             ///< If set, the node must be left out for this reason.
  std::string host;                  ///< The node's name in records, in reply to a setup.
  std::optional<Roofline> roofline;  ///< In reply to a setup, unless a probe failed.
  Answer answer;                     ///< In reply to an order.
  std::string relayed;               ///< A worker's reply, in base64.
};

/// A setup carries the release of its sender, and decodeSetup() fails on another.
std::string encode(const NodeSetup& setup);
std::string encode(const Order& order);
std::string encode(RelayedRequest request);
std::string encode(const NodeReply& reply);
NodeSetup decodeSetup(const std::string& text);
Order decodeOrder(const std::string& text);
/// Nothing if it is another kind of message.
std::optional<RelayedRequest> decodeRelayed(const std::string& text);
NodeReply decodeReply(const std::string& text);

}  // namespace hone
