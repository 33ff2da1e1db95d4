#pragma once

#include "compiler/target/target.h"
#include "costmodel/features.h"
#include "tuner/device/runner.h"

namespace hone {

/// A kernel that does nothing but use one resource on every thread, so that no real one outruns it.
struct Probe {
  RunnableKernel kernel;
  double amount = 0;  ///< Of the resource, in one run.
};

/// FLOPs of independent multiply-adds.
Probe makeArithmeticProbe(const Target& target);
/// Bytes read from memory, and from the last-level cache.
Probe makeMemoryProbe(const Target& target);
Probe makeCacheProbe(const Target& target);

/// What all the target's threads achieve together, per second.
struct Roofline {
  double flops = 0;
  double memoryBytes = 0;
  double cacheBytes = 0;

  /// The time that the scarcest resource needs for a kernel.
  double seconds(const Demand& demand) const;
};

/// It replaces the library in `runner`. Nothing if a probe fails.
std::optional<Roofline> measureRoofline(const Target& target, Runner& runner);

}  // namespace hone
