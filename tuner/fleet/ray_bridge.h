#pragma once

#include <functional>
#include <memory>

#include "tuner/fleet/fleet.h"

namespace hone {

struct RayCluster {
  std::string address;
  int cores = 1;  ///< For each actor.
  int actorsPerNode = 1;
};

/// A Ray cluster, reached through hone's Python package in a child process. Throws Stopped once
/// `isInterrupted` while it connects.
std::unique_ptr<Fleet> connectToRay(const RayCluster& cluster,
                                    const std::function<bool()>& isInterrupted);

}  // namespace hone
