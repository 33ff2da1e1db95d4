// Calls that read their weights in blocks of a few bits, in place of floats.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/rounding/rounded_weights.h"

namespace hone {

/// The one product of a function, if its weights could be rounded to blocks; else null.
const Node* roundableProductOf(const Graph& function);

/// The value of a node of the call's function that is a constant or a parameter.
Tensor constantIn(const Graph& fused, const Node& call, NodeId inner);

/// Whether the call looks up columns of just this tensor, as a tied embedding does.
bool looksUpColumnsOf(const Graph& fused, const Node& call, const Tensor& weights);

/// `call`, which is not in the graph yet, with `rounded` wherever it reads `weights`. A product
/// rounds its rows as its `narrow` attribute says, but a single row always to int16.
Node withBlockWeights(Graph& fused, const Node& call, const Tensor& weights,
                      const RoundedWeights& rounded, int64_t bits, bool isUnpacked);

}  // namespace hone
