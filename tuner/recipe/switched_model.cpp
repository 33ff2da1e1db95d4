#include "tuner/recipe/switched_model.h"

#include "compiler/ops/op.h"
#include "compiler/passes/decisions.h"
#include "tuner/job/model_timer.h"

namespace hone {

Node cutAt(Node call, NodeId result) {
  Graph cut;
  for (const Node& node : call.function->nodes()) cut.add(node);
  // A stage that only passes its operand on would be no result of a kernel.
  cut.addOutput("", addOp(cut, "copy", {result}));
  call.type = cut[result].type;
  call.function = std::make_shared<const Graph>(std::move(cut));
  return call;
}

PreparedModel toMeasure(PreparedModel model) {
  model.module.executor = model.module.runtime = std::nullopt;
  model.variants.clear();
  // An option is worth what its kernel will take once the job has checked it.
  model.target = askingForAmx(model.target);
  return withFixedSeeds(std::move(model));
}

SwitchedModel::SwitchedModel(const PreparedModel& fused, const std::vector<Layer>& layers,
                             const std::function<void(NodeId)>& onNode)
    : model(toMeasure(fused)) {
  std::map<NodeId, int> layerOf;
  for (int layer = 0; layer < count(layers); ++layer) {
    layerOf[layers[layer].call] = layer;
    for (const NodeId lookup : layers[layer].lookups) layerOf[lookup] = layer;
  }
  Graph& graph = model.module.graph = {};
  OptionCalls calls(model.module, model.context);
  // Adds a call of the fused model, or else what it computes as far as its node `cut`.
  const auto add = [&](const Node& node, NodeId id, std::optional<NodeId> cut) {
    const auto shortened = [&](const Node& call) { return cut ? cutAt(call, *cut) : call; };
    if (!layerOf.contains(id)) return graph.add(shortened(node));
    const Layer& layer = layers[layerOf[id]];
    Switch own{layerOf[id]};
    for (const ArithmeticOption& option : layer.options) {
      Node call = node;
      if (id == layer.call) call.function = option.function;
      own.options.push_back(calls.onStoredOperands(shortened(call), layer, option));
    }
    return switches.emplace(graph.add(shortened(node)), std::move(own)).first->first;
  };
  std::map<NodeId, std::vector<NodeId>> counted = floatsBehindIntegers(fused.module);
  std::vector<NodeId> moreOutputs;
  for (Node node : fused.module.graph.nodes()) {
    const NodeId id = count(copies);
    onNode(id);
    for (NodeId& input : node.inputs) input = copies[input];
    copies.push_back(add(node, id, std::nullopt));
    std::set<NodeId> floats(counted[id].begin(), counted[id].end());
    if (layerOf.contains(id) && node.type.dtype != DType::Float32)
      std::ranges::copy(lastFloatsIn(*node.function), std::inserter(floats, floats.end()));
    for (const NodeId inner : floats) {
      const NodeId added = add(node, id, inner);
      if (contains(counted[id], inner)) moreOutputs.push_back(added);
    }
  }
  for (Output output : fused.module.graph.outputs()) {
    output.node = copies[output.node];
    graph.addOutput(std::move(output));
  }
  for (const NodeId output : moreOutputs) graph.addOutput("floats", output);
  calls.caches.addStates();
}

}  // namespace hone
