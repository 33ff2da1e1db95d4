#include "compiler/frontend/tflite/tables.h"

namespace hone {

std::string nameOf(const tfl::Subgraph& graph, int64_t tensor) {
  const std::string name = flatbuffers::GetString(entry(graph.tensors(), tensor, "tensor").name());
  return name.empty() ? fmt::format("tensor_{}", tensor) : name;
}

std::string labelOf(const tfl::Subgraph& graph, const tfl::Operator& op) {
  return sizeOf(op.outputs()) > 0 ? nameOf(graph, op.outputs()->Get(0)) : "";
}

std::string variableOf(const tfl::Operator& handle) {
  const auto& options = optionsOf<tfl::VarHandle>(handle);
  return flatbuffers::GetString(options.container()) + "/" + flatbuffers::GetString(options.name());
}

std::string typeOf(const tfl::Model& model, const tfl::Operator& op) {
  const tfl::OperatorCode& code = entry(model.codes(), op.code_index(), "operator code");
  const tfl::Builtin builtin = std::max(code.code(), static_cast<tfl::Builtin>(code.short_code()));
  if (builtin == tfl::Builtin::CUSTOM)
    return "CUSTOM " + flatbuffers::GetString(code.custom_name());
  const std::string name = tfl::EnumNameBuiltin(builtin);
  return name.empty() ? fmt::format("BUILTIN {}", static_cast<int>(builtin)) : name;
}

}  // namespace hone
