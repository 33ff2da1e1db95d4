#include "compiler/frontend/tflite/variables.h"

#include "compiler/support/text.h"

namespace hone {

void TfliteVariables::initialize(const std::function<void()>& convert) {
  const bool wasInitializing = std::exchange(isInitializing_, true);
  convert();
  isInitializing_ = wasInitializing;
}

Value TfliteVariables::read(const std::string& key, const std::string& name,
                            const Value& fallback) {
  Variable& variable = variables_[key];
  if (!variable.initial) variable.initial = fallback;
  if (isInitializing_) return variable.initial;
  if (!variable.current)
    variable.current = variable.input =
        builder_[builder_.graph.addInput(name, variable.initial.node().type)];
  return variable.current;
}

void TfliteVariables::assign(const std::string& key, const Value& value) {
  Variable& variable = variables_[key];
  require(!isInitializing_ || !variable.input,
          "it initializes a variable that has been read already");
  (isInitializing_ ? variable.initial : variable.current) = value;
}

std::vector<State> TfliteVariables::finish() {
  Graph& graph = builder_.graph;
  const std::vector<NodeId> inputs = graph.inputs();
  std::vector<State> states;
  for (const auto& [key, variable] : variables_) {
    if (!variable.input) continue;
    const Node& input = variable.input.node();
    require(variable.initial.isKnown(),
            "variable {} starts with more than the limit of {} elements", quote(input.name),
            kMostGeneratedElements);
    require(variable.current.node().type == input.type,
            "variable {} is {}, but is assigned {}; convert the model with one shape for it",
            quote(input.name), print(input.type), print(variable.current.node().type));
    const Tensor initial = variable.initial.tensor();
    const bool isZero = initial.bytes().find_first_not_of('\0') == std::string_view::npos;
    states.push_back(
        {static_cast<int>(std::ranges::find(inputs, variable.input.id()) - inputs.begin()),
         count(graph.outputs()), isZero ? Tensor() : initial});
    graph.addOutput(input.name, variable.current.id());
  }
  return states;
}

}  // namespace hone
