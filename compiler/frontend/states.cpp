#include "compiler/frontend/states.h"

#include "compiler/graph/interface.h"
#include "compiler/ops/builder.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// The name that `to` gives for `name`, if that matches `from`.
std::optional<std::string> renamed(const std::string& name, const std::string& from,
                                   std::string to) {
  const size_t star = from.find('*');
  if (star == std::string::npos) return name == from ? std::optional(to) : std::nullopt;
  if (name.size() + 1 < from.size() || !name.starts_with(from.substr(0, star)) ||
      !name.ends_with(from.substr(star + 1)))
    return std::nullopt;
  return to.replace(to.find('*'), 1, name.substr(star, name.size() + 1 - from.size()));
}

void addStates(IrModule& module, const std::string& pattern) {
  const size_t equals = pattern.find('=');
  const std::string from(trimmed(pattern.substr(0, equals)));
  const std::string to(trimmed(pattern.substr(equals + 1)));
  require(equals != std::string::npos && std::ranges::count(from, '*') <= 1 &&
              std::ranges::count(from, '*') == std::ranges::count(to, '*'),
          "cannot read {}; write OUTPUT=INPUT, with one * in both or in neither", quote(pattern));
  Graph& graph = module.graph;
  std::vector<std::string> inputs;
  for (const NodeId id : graph.inputs()) inputs.push_back(graph[id].name);
  std::vector<std::string> outputs;
  const size_t before = module.states.size();
  for (const Output& output : std::vector(graph.outputs())) {
    const bool isRepeated = contains(outputs, output.name);
    outputs.push_back(output.name);
    const std::optional<std::string> input = renamed(output.name, from, to);
    if (!input || isRepeated) continue;
    require(contains(inputs, *input), "the model has no input {} for output {}; {}", quote(*input),
            quote(output.name), suggestNearest(*input, inputs));
    State state{static_cast<int>(std::ranges::find(inputs, *input) - inputs.begin()),
                count(outputs) - 1};
    // Each state has an output of its own.
    if (std::ranges::count(module.states, state.output, &State::output) > 0) {
      state.output = count(graph.outputs());
      graph.addOutput(output);
    }
    module.states.push_back(state);
  }
  require(module.states.size() > before, "no output matches {}; {}", quote(from),
          suggestNearest(from, outputs));
}

/// Float16 is joined as float32.
NodeId behindHalfCast(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool castsHalves =
      node.op == "cast" &&
      (node.type.dtype == DType::Float16 || graph[node.inputs[0]].type.dtype == DType::Float16);
  return castsHalves ? node.inputs[0] : id;
}

/// A state whose output is its input and then some more, along one axis.
struct Growth {
  NodeId input = kNoNode;
  NodeId concat = kNoNode;
  int output = 0;
  Shape order;  ///< That axis first, so that new rows follow the old ones in memory.
};

std::vector<Growth> findGrowth(const IrModule& module) {
  const Graph& graph = module.graph;
  const std::vector<NodeId> inputs = graph.inputs();
  std::vector<Growth> found;
  for (const State& state : module.states) {
    const NodeId joined = behindHalfCast(graph, graph.outputs()[state.output].node);
    const Node& concat = graph[joined];
    if (concat.op != "concat" || count(concat.inputs) < 2 || state.initial.defined() ||
        behindHalfCast(graph, concat.inputs[0]) != inputs[state.input])
      continue;
    const int64_t axis = concat.attrs.at("axis")[0];
    Shape order = axisRange(0, concat.type.rank());
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    if (concat.type.dim(axis).varies())
      found.push_back({inputs[state.input], joined, state.output, order});
  }
  return found;
}

NodeId castTo(Graph& graph, NodeId id, DType dtype) {
  if (graph[id].type.dtype == dtype) return id;
  return addOp(graph, "cast", {id}, {{"to", {static_cast<int64_t>(dtype)}}});
}

Graph appendInPlace(const Graph& source, const std::vector<Growth>& growing) {
  Graph graph;
  std::vector<NodeId> ids;
  std::map<NodeId, NodeId> caches;
  std::vector<Output> outputs = source.outputs();
  std::map<int, NodeId> appends;
  for (NodeId id = 0; id < source.size(); ++id) {
    Node node = source[id];
    for (NodeId& input : node.inputs) input = ids[input];
    if (const auto growth = std::ranges::find(growing, id, &Growth::input);
        growth != growing.end()) {
      Dims stored;
      for (const int64_t axis : growth->order) stored.push_back(node.type.dim(axis));
      caches[id] = graph.addInput(node.name, TensorType::of(node.type.dtype, stored));
      ids.push_back(transpose(graph, caches[id], inversePermutation(growth->order)));
    } else if (const auto joined = std::ranges::find(growing, id, &Growth::concat);
               joined != growing.end()) {
      const NodeId cache = caches.at(joined->input);
      node.inputs.erase(node.inputs.begin());
      NodeId rows = count(node.inputs) == 1 ? node.inputs[0]
                                            : addOp(graph, "concat", node.inputs, node.attrs);
      rows = transpose(graph, castTo(graph, rows, graph[cache].type.dtype), joined->order);
      const NodeId grown = appends[joined->output] = addOp(graph, "append", {cache, rows});
      ids.push_back(castTo(graph, transpose(graph, grown, inversePermutation(joined->order)),
                           node.type.dtype));
    } else {
      ids.push_back(graph.add(std::move(node)));
    }
  }
  for (int i = 0; i < count(outputs); ++i)
    graph.addOutput(outputs[i].name, appends.contains(i) ? appends.at(i) : ids[outputs[i].node]);
  return removeDeadNodes(graph);
}

}  // namespace

void tieStates(IrModule& module, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  withContext("--state", [&] {
    for (const std::string& pattern : patterns) addStates(module, pattern);
    interfaceOf(module);  // Fails on a pair that does not fit.
  });
  if (const std::vector<Growth> growing = findGrowth(module); !growing.empty())
    module.graph = appendInPlace(module.graph, growing);
}

}  // namespace hone
