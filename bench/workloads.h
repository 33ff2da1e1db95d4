#pragma once

#include <vector>

#include "extract/tasks.h"

namespace hone::bench {

/// Layers of the kinds that take the time in convolutional networks and transformers.
std::vector<Task> typicalLayers();

}  // namespace hone::bench
