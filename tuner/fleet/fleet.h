#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hone {

struct FleetEvent {
  enum class Kind : uint8_t {
    Joined,   ///< `text` names the node for people.
    Replied,  ///< `text` is its answer to the last message.
    Lost,     ///< `text` is the cause. Nothing more comes from it.
    LeftOut,  ///< A machine could not become a node; `text` says which and why.
    Warning,
  };

  Kind kind = Kind::Joined;
  int node = 0;
  std::string text;
};

/// Carries messages between a driver and nodes, each of which hands them to a FleetNode. A node has
/// at most one message at a time. The nodes that are there at the start have joined before the
/// first receive() that returns nothing; others may join later.
class Fleet {
 public:
  /// The longest wait between two looks at the clock and at Ctrl-C.
  static constexpr double kPollSeconds = 0.05;

  virtual ~Fleet() = default;

  virtual void send(int node, const std::string& message) = 0;
  virtual std::optional<FleetEvent> receive(double seconds) = 0;

  /// Stops a node, and frees its cores.
  virtual void dismiss(int node) = 0;
};

}  // namespace hone
