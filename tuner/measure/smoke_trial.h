#pragma once

#include "tuner/device/runner.h"

namespace hone {

/// Fails unless code for `target` can be linked here, and timed faithfully on `device`.
void requireMeasurable(const Target& target, const Device& device);

/// Builds, links, checks and times a small product, and fails with the cause if any of that does.
void runSmokeTrial(const Target& target, Runner& runner);

}  // namespace hone
