#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/ops/op.h"

namespace hone {

/// These add a view in its simplest form: merged with a view of the same kind, or not at all.
NodeId reshape(Graph& graph, NodeId value, const Dims& shape);
NodeId transpose(Graph& graph, NodeId value, const Shape& order);
NodeId broadcast(Graph& graph, NodeId value, const Dims& shape);

/// A reshape that no kernel reads through, so that `value` is stored whole.
NodeId alias(Graph& graph, NodeId value, const Dims& shape);

NodeId scalar(Graph& graph, float value);
NodeId scalarOfType(Graph& graph, DType dtype, int64_t value);

/// `[first, first + 1, ..., last - 1]`.
Shape axisRange(int64_t first, int64_t last);
Shape inversePermutation(const Shape& order);

/// A few bytes of a model can ask for a tensor of any size. None larger than this is made at
/// compile time, unless its operands are as large.
constexpr int64_t kMostGeneratedElements = int64_t{1} << 26;

/// Evaluates, on demand and once, the nodes of a growing graph that depend on no input, and on no
/// extent that varies.
class ConstantValues {
 public:
  explicit ConstantValues(const Graph& graph) : graph_(graph) {}

  bool isKnown(NodeId id);
  Tensor valueOf(NodeId id);

 private:
  const Graph& graph_;
  std::vector<bool> known_;
  std::unordered_map<NodeId, Tensor> values_;
};

}  // namespace hone
