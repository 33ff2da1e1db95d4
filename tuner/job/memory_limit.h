// Keeps a job's memory below twice the size that a large model has in float32.
#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// Whether the job cannot afford to load the model twice.
bool isLargeModel(const Graph& fused);

/// How many builds of `planned` may be loaded beside one of `fused`.
int buildsBeside(const Graph& fused, const Graph& planned);

}  // namespace hone
