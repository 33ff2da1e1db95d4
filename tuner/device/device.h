#pragma once

#include <string>
#include <vector>

#include "compiler/target/target.h"

namespace hone {

/// A machine that runs code, as its worker describes it.
struct Device {
  std::string host;
  std::string architecture;
  int cores = 1;
  int64_t memoryBytes = 0;
  std::vector<std::string> features;
  std::string model;  ///< As processorModel() gives it.

  /// LLVM's name for its processor; empty if that cannot be told from here.
  std::string cpu() const;
};

Device thisMachine();

/// From a worker's reply to Describe.
Device parseDevice(const std::string& lines);

/// Why code for `target` cannot run on `device`, or its timings there would mislead; empty if
/// neither.
std::string whyCannotTime(const Device& device, const Target& target);

/// The same, but a processor other than the one that the target names is a reason too.
std::string whyUnlike(const Device& device, const Target& target);

/// The text of the target that suits `device`.
std::string targetTextFor(const Device& device);

}  // namespace hone
