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
  forgetAbandoned(variable);
  if (!variable.assigned.empty()) return variable.assigned.back().second;
  if (!variable.input)
    variable.input = builder_[builder_.graph.addInput(name, variable.initial.node().type)];
  return variable.input;
}

void TfliteVariables::assign(const std::string& key, const Value& value) {
  Variable& variable = variables_[key];
  require(!isInitializing_ || !variable.input,
          "it initializes a variable that has been read already");
  require(builder_.depth() == 0,
          "it assigns a variable where the inputs' values decide whether it runs; fix those with "
          "--input-value, or convert the model with the variable as a result of the subgraph");
  if (isInitializing_) {
    variable.initial = value;
  } else {
    variable.assigned.emplace_back(builder_.scalar(DType::Bool, 0).id(), value);
  }
}

Value TfliteVariables::readResource(const std::string& key, const Value& zeros) {
  const std::string name = key.substr(key.starts_with('/') ? 1 : 0);
  if (!initialized_.contains(key)) {
    // In a branch, it may be a later run that reads it, so a further state tells.
    const Value isAssigned =
        read("whether " + key, "whether " + name + " is assigned", builder_.scalar(DType::Bool, 0));
    const std::string problem =
        fmt::format("it reads the variable {} before anything assigns it", quote(name));
    require(builder_.depth() > 0 || (isAssigned.isKnown() && isAssigned.tensor().integer(0) != 0),
            "{}; convert the model with a first value for it", problem);
    builder_.checkAll(isAssigned, problem);
  }
  return read(key, name, zeros);
}

void TfliteVariables::assignResource(const std::string& key, const Value& value) {
  assign(key, value);
  if (isInitializing_) initialized_.insert(key);
  if (!isInitializing_) assign("whether " + key, builder_.scalar(DType::Bool, 1));
}

void TfliteVariables::forgetAbandoned(Variable& variable) const {
  std::erase_if(variable.assigned,
                [&](const auto& one) { return builder_.isAbandoned(one.first); });
}

std::vector<State> TfliteVariables::finish() {
  Graph& graph = builder_.graph;
  const std::vector<NodeId> inputs = graph.inputs();
  std::vector<State> states;
  for (auto& [key, variable] : variables_) {
    if (!variable.input) continue;
    const Value current = read(key, "", {});
    const Node& input = variable.input.node();
    require(variable.initial.isKnown(),
            "variable {} starts with more than the limit of {} elements", quote(input.name),
            kMostGeneratedElements);
    require(current.node().type == input.type,
            "variable {} is {}, but is assigned {}; convert the model with one shape for it",
            quote(input.name), print(input.type), print(current.node().type));
    const Tensor initial = variable.initial.tensor();
    const bool isZero = initial.bytes().find_first_not_of('\0') == std::string_view::npos;
    states.push_back(
        {static_cast<int>(std::ranges::find(inputs, variable.input.id()) - inputs.begin()),
         count(graph.outputs()), isZero ? Tensor() : initial});
    graph.addOutput(input.name, current.id());
  }
  return states;
}

}  // namespace hone
