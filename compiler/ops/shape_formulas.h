#pragma once

#include <unordered_map>

#include "compiler/ops/builder.h"
#include "compiler/ops/shape_number.h"

namespace hone {

/// Follows the small tensors that a model computes from its own extents, such as the operand of a
/// reshape, so that each element is known as a formula, or at least as an expression.
class ShapeFormulas {
 public:
  using Numbers = std::vector<ShapeNumber>;

  ShapeFormulas(const Graph& graph, ConstantValues& constants)
      : graph_(graph), constants_(constants) {}

  /// Those of a node that depends on an extent that varies. Null for any other, or if one is lost.
  const Dims* find(NodeId id);

  /// Also of a constant that holds whole numbers.
  std::optional<Dims> of(NodeId id);

  /// Nothing if the node is large, or depends on data.
  std::optional<Numbers> numbersOf(NodeId id);

  ShapeArithmetic arithmetic;

 private:
  std::optional<Numbers> evaluate(const Node& node);
  std::optional<Numbers> reduced(const Node& node);
  std::optional<Numbers> moved(const Node& node);
  std::optional<Numbers> elementwise(const Node& node);

  const Graph& graph_;
  ConstantValues& constants_;
  std::unordered_map<NodeId, Numbers> numbers_;
  std::unordered_map<NodeId, Dims> formulas_;  ///< Of those among them that have all.
  NodeId next_ = 0;                            ///< The first node that has not been looked at.
};

}  // namespace hone
