#include "compiler/passes/narrow_caches.h"

#include <cfloat>
#include <set>

#include "compiler/ops/builder.h"
#include "compiler/passes/call_maker.h"

namespace hone {
namespace {

bool isFloatCache(const Node& node) {
  return node.op == "append" && node.type.dtype == DType::Float32;
}

NodeId converted(Graph& graph, NodeId id, DType dtype) {
  return addOp(graph, "cast", {id}, {{"to", {static_cast<int64_t>(dtype)}}});
}

/// The second operand of a product, as views of a tensor whose last axis stays one of its own.
struct ViewedVectors {
  NodeId source = kNoNode;
  std::vector<NodeId> views;  ///< From the source on.
  bool areColumns = false;    ///< As keys are. Values are rows.
};

/// The axis of a view's operand that `axis` is, or -1.
int64_t axisBefore(const Graph& graph, const Node& view, int64_t axis) {
  const Dims before = graph.dims(view.inputs[0]);
  if (view.op == "transpose") return view.attrs.at("order")[axis];
  const int64_t aligned = axis + count(before) - view.type.rank();
  const Dims after = view.type.dims();
  const bool keepsAxes =
      aligned >= 0 && std::equal(after.begin() + axis, after.end(), before.begin() + aligned);
  return keepsAxes && view.op != "pad" && view.op != "slice" ? aligned : -1;
}

std::optional<ViewedVectors> vectorsOf(const Graph& graph, const Node& product) {
  for (const bool areColumns : {true, false}) {
    ViewedVectors found{product.inputs[1], {}, areColumns};
    int64_t axis = graph[found.source].type.rank() - (areColumns ? 2 : 1);
    for (; axis >= 0 && isView(graph[found.source]); found.source = graph[found.source].inputs[0]) {
      axis = axisBefore(graph, graph[found.source], axis);
      found.views.insert(found.views.begin(), found.source);
    }
    if (axis == graph[found.source].type.rank() - 1) return found;
  }
  return std::nullopt;
}

/// A vector's scale is the same for all the terms of a score, and for all the results that a value
/// adds to. So it multiplies the score or the share, and the products take the integers.
NodeId multiplyScaled(Graph& body, Node product, const ViewedVectors& vectors, NodeId scales) {
  scales = addOp(body, "broadcast", {scales}, Attrs().set("shape", body.dims(vectors.source)));
  for (const NodeId view : vectors.views)
    scales = addOp(body, body[view].op, {scales}, body[view].attrs);
  Dims shape = body.dims(scales);
  const int rank = count(shape);
  shape[rank - (vectors.areColumns ? 2 : 1)] = 1;
  scales = addOp(body, "slice", {scales},
                 Attrs{{"starts", Shape(rank)}, {"steps", Shape(rank, 1)}}.set("shape", shape));
  if (vectors.areColumns) return addOp(body, "mul", {body.add(std::move(product)), scales});
  Shape order = axisRange(0, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  scales = addOp(body, "transpose", {scales}, {{"order", order}});
  NodeId& shares = product.inputs[0];
  const bool isKept = body[shares].op == "keep";
  shares = addOp(body, "mul", {isKept ? body[shares].inputs[0] : shares, scales});
  if (isKept) shares = addOp(body, "keep", {shares});
  return addOp(body, "matmul", product.inputs, product.attrs);
}

/// Whether a product is all that reads this operand of the function, and keeps its vectors whole.
bool isReadAsVectors(const Graph& function, NodeId operand) {
  const std::vector<int> uses = function.useCounts();
  return std::ranges::any_of(function.nodes(), [&](const Node& node) {
    if (node.op != "matmul") return false;
    const std::optional<ViewedVectors> vectors = vectorsOf(function, node);
    return vectors && vectors->source == operand && uses[operand] == 1 &&
           std::ranges::all_of(vectors->views, [&](NodeId view) { return uses[view] == 1; });
  });
}

}  // namespace

std::vector<DType> cacheTypesFor(const Graph& fused, const std::vector<int>& uses, NodeId call) {
  const Graph& function = *fused[call].function;
  const std::vector<NodeId> operands = function.inputs();
  auto operand = operands.begin();
  int caches = 0;
  bool takesBytes = true;
  for (const NodeId input : fused[call].inputs) {
    const Node& cache = fused[input];
    if (cache.isConstant()) continue;
    const NodeId inner = *operand++;
    if (!isFloatCache(cache)) continue;
    // An append is an output too.
    if (uses[input] != 2 || uses[cache.inputs[0]] != 1) return {};
    takesBytes = takesBytes && cache.type.rank() > 1 && !cache.type.dims().back().varies() &&
                 isReadAsVectors(function, inner);
    ++caches;
  }
  if (caches == 0) return {};
  return takesBytes ? std::vector{DType::Float16, DType::Int8} : std::vector{DType::Float16};
}

NodeId NarrowCaches::addCache(NodeId original, NodeId rows, const std::string& suffix) {
  const Node& past = graph_[graph_[original].inputs[0]];
  Dims shape = graph_.dims(rows);
  shape[0] = past.type.dim(0);
  const NodeId input =
      graph_.addInput(past.name + suffix, TensorType::of(graph_[rows].type.dtype, shape));
  return appends_.emplace_back(addOp(graph_, "append", {input, rows}));
}

const NarrowCaches::Cache& NarrowCaches::narrowed(NodeId append, DType dtype) {
  const auto [entry, isNew] = caches_.try_emplace({append, dtype});
  Cache& cache = entry->second;
  if (!isNew) return cache;
  const NodeId rows = graph_[append].inputs[1];
  CallMaker rounding(graph_);
  NodeId values = rounding.take(rows);
  if (dtype == DType::Int8) {
    CallMaker scaling(graph_);
    Graph& body = scaling.body;
    const NodeId largest = addOp(body, "reduce_max", {addOp(body, "abs", {scaling.take(rows)})},
                                 {{"axes", {graph_[rows].type.rank() - 1}}});
    const NodeId step = addOp(body, "mul", {largest, scalar(body, 1.0F / INT8_MAX)});
    const NodeId positive = addOp(body, "max", {step, scalar(body, FLT_MIN)});
    const NodeId scales = graph_.add(std::move(scaling).close(positive));
    cache.scales = addCache(append, scales, ".scales");
    values = addOp(rounding.body, "div", {values, rounding.take(scales)});
    values = addOp(rounding.body, "round_even", {values});
  }
  values = converted(rounding.body, values, dtype);
  cache.values = addCache(append, graph_.add(std::move(rounding).close(values)), "");
  return cache;
}

Node NarrowCaches::reading(const Node& call, DType dtype) {
  CallMaker maker(graph_);
  std::map<NodeId, NodeId> scalesOf;
  const auto onInput = [&](NodeId outer) {
    if (!isFloatCache(graph_[outer])) return maker.take(outer);
    const Cache& cache = narrowed(outer, dtype);
    const NodeId values = converted(maker.body, maker.take(cache.values), DType::Float32);
    if (cache.scales != kNoNode) scalesOf[values] = maker.take(cache.scales);
    return values;
  };
  const auto onOperator = [&](Node node) {
    const std::optional<ViewedVectors> vectors =
        node.op == "matmul" ? vectorsOf(maker.body, node) : std::nullopt;
    if (!vectors || !scalesOf.contains(vectors->source)) return maker.body.add(std::move(node));
    return multiplyScaled(maker.body, std::move(node), *vectors, scalesOf.at(vectors->source));
  };
  const NodeId result = maker.open(call, onInput, onOperator);
  return std::move(maker).close(result);
}

void NarrowCaches::addStates() {
  const std::vector<NodeId> inputs = graph_.inputs();
  for (const NodeId append : appends_) {
    const NodeId past = graph_[append].inputs[0];
    module_.states.push_back({static_cast<int>(std::ranges::find(inputs, past) - inputs.begin()),
                              count(graph_.outputs())});
    graph_.addOutput(graph_[past].name + ".next", append);
  }
}

void NarrowCaches::dropOriginals() {
  std::set<NodeId> dropped;
  for (const auto& [original, cache] : caches_)
    dropped.insert({original.first, graph_[original.first].inputs[0]});
  Graph graph;
  std::vector<NodeId> ids;
  for (Node node : graph_.nodes()) {
    for (NodeId& input : node.inputs) input = ids[input];
    ids.push_back(dropped.contains(count(ids)) ? kNoNode : graph.add(std::move(node)));
  }
  std::vector<int> positions;
  for (Output output : graph_.outputs()) {
    positions.push_back(count(graph.outputs()));
    output.node = ids[output.node];
    if (output.node != kNoNode) graph.addOutput(std::move(output));
  }
  const std::vector<NodeId> before = graph_.inputs();
  const std::vector<NodeId> after = graph.inputs();
  std::erase_if(module_.states,
                [&](const State& state) { return dropped.contains(before[state.input]); });
  for (State& state : module_.states) {
    state.input =
        static_cast<int>(std::ranges::find(after, ids[before[state.input]]) - after.begin());
    state.output = positions[state.output];
  }
  graph_ = std::move(graph);
}

}  // namespace hone
