#pragma once

#include <unordered_map>

#include "compiler/ops/builder.h"

namespace hone {

/// Follows the small tensors that a model computes from its own extents, such as the operand of a
/// reshape, so that each element is known as a formula.
class ShapeFormulas {
 public:
  ShapeFormulas(const Graph& graph, ConstantValues& constants)
      : graph_(graph), constants_(constants) {}

  /// Those of a node that depends on an extent that varies. Null for any other, or if it is lost.
  const Dims* find(NodeId id);

  /// Also of a constant that holds whole numbers.
  std::optional<Dims> of(NodeId id);

 private:
  std::optional<Dims> evaluate(const Node& node);
  std::optional<Dims> moved(const Node& node);
  std::optional<Dims> elementwise(const Node& node);
  std::optional<Dims> operandAs(NodeId id, const Shape& shape);

  const Graph& graph_;
  ConstantValues& constants_;
  std::unordered_map<NodeId, Dims> formulas_;
  NodeId next_ = 0;  ///< The first node that has not been looked at.
};

}  // namespace hone
