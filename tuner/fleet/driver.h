#pragma once

#include "tuner/fleet/roster.h"

namespace hone {

/// Spreads one job over a fleet, and alone writes its database.
class FleetDriver {
 public:
  /// Fails if no node is fit for the target. `options` must outlive this object.
  FleetDriver(Fleet& fleet, NodeSetup setup, const TuneOptions& options)
      : options_(options), roster_(fleet, std::move(setup), options) {}

  /// Where the winners are confirmed.
  std::string refereeHost() const { return roster_.refereeHost(); }

  /// As tuneTasks(). It dismisses the nodes at its end.
  TuneStatus tune(const std::vector<Task>& tasks, RunningJob& job);

 private:
  const TuneOptions& options_;
  Roster roster_;
};

}  // namespace hone
