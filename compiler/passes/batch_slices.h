// Which operators can take a batch in slices, each of which needs only the same slice of its input.
#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// The first extent of the first input.
int64_t batchOf(const Graph& graph);

/// Whether the tensor's first axis can be cut into one piece for each item of the batch.
bool holdsBatch(const Node& node, int64_t batch);

/// Whether each item of the function's result needs only that item of the inputs that hold a batch.
bool takesSlices(const Graph& function, int64_t batch);

/// The attributes of an operator of such a function, for one of `slices` slices.
Attrs attrsOfSlice(Attrs attrs, int64_t slices);

}  // namespace hone
