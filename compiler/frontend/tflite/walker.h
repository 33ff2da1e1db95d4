#pragma once

#include "compiler/frontend/tflite/part.h"
#include "compiler/frontend/tflite/variables.h"

namespace hone {

/// Converts the operators of a file, entering the subgraphs that they call.
class TfliteWalker {
 public:
  TfliteWalker(std::string_view file, const tfl::Model& model, Builder& builder,
               bool keepsVariables)
      : variables(builder),
        file_(file),
        model_(model),
        builder_(builder),
        keepsVariables_(keepsVariables) {}

  Values convert(const TflitePart& part, const Values& inputs);

  TfliteVariables variables;

 private:
  struct Scope {
    const tfl::Subgraph& graph;
    std::unordered_map<int64_t, Value> values;
    std::unordered_map<int64_t, std::string> handles;  ///< The variable of each resource tensor.
  };

  Values call(int subgraph, const Values& inputs);
  std::string_view dataOf(const tfl::Tensor& tensor) const;
  Value storedValue(const tfl::Tensor& tensor, const std::string& name,
                    const TfliteOperand& operand);
  TfliteOperand operand(const Scope& scope, int64_t index, bool isRead);
  std::string keyOf(const tfl::Tensor& tensor) const;
  void convertResource(Scope& scope, const tfl::Operator& op, const std::string& type);
  void convertOperator(Scope& scope, const tfl::Operator& op);

  std::string_view file_;
  const tfl::Model& model_;
  Builder& builder_;
  bool keepsVariables_;
  std::unordered_map<const tfl::Tensor*, Value> constants_;
  int depth_ = 0;
  int64_t steps_ = 0;
};

}  // namespace hone
