// Operators of a model that the user defines.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>

#include "compiler/support/tensor.h"

namespace hone {

/// What a definition is told of one node.
struct CustomNode {
  using Attribute = std::variant<int64_t, float, std::string, Shape, std::vector<float>,
                                 std::vector<std::string>>;

  std::vector<std::optional<TensorType>> inputs;
  std::map<std::string, Attribute> attributes;
};

/// Gives the IR text of a graph of operators, with an input for each that the node has.
using CustomOperator = std::function<std::string(const CustomNode&)>;

/// By operator, with its domain and a dot in front unless that is the default one.
using CustomOperators = std::map<std::string, CustomOperator>;

}  // namespace hone
