#include "compiler/frontend/onnx/edits.h"

#include "compiler/frontend/choices.h"
#include "compiler/frontend/onnx/walker.h"

namespace hone {
namespace {

template <class List, class Test>
void keepOnly(List& list, const Test& isKept) {
  list.erase(std::stable_partition(list.begin(), list.end(), isKept), list.end());
}

std::unordered_set<std::string> tensorsBehind(const onnx::GraphProto& graph,
                                              std::vector<std::string> pending) {
  std::unordered_map<std::string_view, const onnx::NodeProto*> producers;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.output()) producers.emplace(name, &node);
  }
  std::unordered_set<std::string> needed;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name.empty() || !needed.insert(name).second || !producers.contains(name)) continue;
    std::vector<const std::string*> reads;
    collectReads(*producers.at(name), reads);
    for (const std::string* read : reads) pending.push_back(*read);
  }
  return needed;
}

}  // namespace

void unwrapOptionals(onnx::GraphProto& graph) {
  for (auto* ports : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& port : *ports) {
      if (!port.type().has_optional_type()) continue;
      const onnx::TypeProto element = port.type().optional_type().elem_type();
      *port.mutable_type() = element;
    }
  }
}

void cutAt(onnx::GraphProto& graph, const std::vector<std::string>& outputNames) {
  std::vector<std::string> tensors;
  for (const auto& input : graph.input()) tensors.push_back(input.name());
  for (const auto& node : graph.node())
    tensors.insert(tensors.end(), node.output().begin(), node.output().end());
  const std::vector<std::string> names = chosenOutputs(outputNames, tensors);
  const auto declared = graph.output();
  graph.clear_output();
  for (const std::string& name : names) {
    const auto known = std::ranges::find(declared, name, &onnx::ValueInfoProto::name);
    *graph.add_output() = known != declared.end() ? *known : onnx::ValueInfoProto();
    graph.mutable_output()->rbegin()->set_name(name);
  }
  const std::unordered_set<std::string> needed = tensorsBehind(graph, names);
  const auto isNeeded = [&](const std::string& name) { return needed.contains(name); };
  keepOnly(*graph.mutable_node(),
           [&](const auto& node) { return std::ranges::any_of(node.output(), isNeeded); });
  keepOnly(*graph.mutable_initializer(),
           [&](const auto& tensor) { return isNeeded(tensor.name()); });
  keepOnly(*graph.mutable_input(), [&](const auto& input) { return isNeeded(input.name()); });
}

std::optional<std::pair<std::string, int>> openBatch(onnx::GraphProto& graph,
                                                     const ImportOptions& options) {
  constexpr int kBatchAxes = 2;  // Recurrent layers have theirs second.
  std::optional<std::pair<std::string, int>> first;
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    const auto shape = options.shapes.find(input.name());
    const auto& dims = input.type().tensor_type().shape().dim();
    for (int axis = 0; axis < std::min(dims.size(), kBatchAxes); ++axis) {
      const bool isOther =
          shape != options.shapes.end() && axis < count(shape->second) && shape->second[axis] != 1;
      if (dims[axis].dim_value() != 1 ||
          !(isOther || options.dimensions.contains(nameOfAxis(input.name(), axis))))
        continue;
      input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->Clear();
      if (!first) first = {input.name(), axis};
    }
  }
  return first;
}

void detachAxes(onnx::GraphProto& graph, const std::set<std::string>& axes) {
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    const auto isDetached = [&](int axis) { return axes.contains(nameOfAxis(input.name(), axis)); };
    const int declared = input.type().tensor_type().shape().dim_size();
    for (int axis = 0; axis < declared || isDetached(axis); ++axis) {
      if (!isDetached(axis)) continue;
      auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
      (axis < declared ? shape.mutable_dim(axis) : shape.add_dim())->clear_dim_param();
    }
  }
}

}  // namespace hone
