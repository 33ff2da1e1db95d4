#pragma once

#include "compiler/graph/graph.h"

namespace hone {

/// Whether an index below zero counts from the end.
enum class Negatives : uint8_t { Refused, FromEnd };

/// What a Check node asks of its input: element `i` must lie within `extents[i % extents.size()]`.
struct IndexRange {
  Dims extents;
  Negatives negatives = Negatives::FromEnd;

  int64_t lowest(int64_t extent) const { return negatives == Negatives::FromEnd ? -extent : 0; }
  /// In every run.
  bool holds(const Tensor& indices) const;
};

/// Adds a Check that reports the model's node `label`, or fails with why the range does not suit.
NodeId addCheck(Graph& graph, std::string label, NodeId indices, const IndexRange& range);

/// Adds a Check that no element of `values` is zero or false, which fails with `message`.
NodeId addNonzeroCheck(Graph& graph, std::string message, NodeId values);
inline bool checksIndices(const Node& node) {
  return node.kind == Node::Kind::Check && !node.attrs.empty();
}

/// Also without what only its checks need.
Graph withoutChecks(const Graph& graph);

/// From the attributes of a Check. Fails if they are not those.
IndexRange rangeOfCheck(const Attrs& attrs);

}  // namespace hone
