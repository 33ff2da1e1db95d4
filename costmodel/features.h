#pragma once

#include <vector>

#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace hone {

/// A scheduled program as a cost model sees it. Nothing in it names the workload, so one model
/// serves all tasks.
struct Features {
  std::vector<float> values;   ///< Of the same length for every kernel.
  double estimatedCycles = 1;  ///< From a simple model of a core and its caches.
  double flops = 0;            ///< As scheduled, which an algorithm such as Winograd lowers.
};

Features extractFeatures(const Kernel& kernel, const Target& target);

}  // namespace hone
