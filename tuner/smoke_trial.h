#pragma once

#include "tuner/runner.h"

namespace hone {

/// Fails unless code for `target` can be timed faithfully on this machine.
void requireMeasurable(const Target& target);

/// Builds, links, checks and times a small product, and fails with the cause if any of that does.
void runSmokeTrial(const Target& target, int64_t workerMemoryBytes);

}  // namespace hone
