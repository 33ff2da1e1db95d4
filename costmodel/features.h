#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace hone {

/// What a kernel cannot do without.
struct Demand {
  double flops = 0;        ///< As scheduled, which an algorithm such as Winograd lowers.
  double memoryBytes = 0;  ///< Constants, which are in no cache when it starts.
  double cacheBytes = 0;   ///< The part of its inputs and output that the threads' own caches miss.
};

/// A scheduled program as a cost model sees it. Nothing in it names the workload, so one model
/// serves all tasks.
struct Features {
  std::vector<float> values;   ///< Of the same length for every kernel.
  double estimatedCycles = 1;  ///< From a simple model of a core and its caches.
  Demand demand;
};

Features extractFeatures(const Kernel& kernel, const Target& target);

/// What a cost model needs of them, as a line of numbers for the database.
std::string print(const Features& features);

/// Nothing if the text is damaged, or from a release whose features mean something else.
std::optional<Features> parseFeatures(const std::string& text);

}  // namespace hone
