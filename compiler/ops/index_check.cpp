#include "compiler/ops/index_check.h"

#include "compiler/support/error.h"

namespace hone {

bool IndexRange::holds(const Tensor& indices) const {
  for (int64_t i = 0; i < indices.type().elements(); ++i) {
    const int64_t extent = extents[i % count(extents)].range().lowest;
    if (indices.integer(i) < lowest(extent) || indices.integer(i) >= extent) return false;
  }
  return true;
}

NodeId addCheck(Graph& graph, std::string label, NodeId indices, const IndexRange& range) {
  const DType dtype = graph[indices].type.dtype;
  require(dtype == DType::Int32 || dtype == DType::Int64, "indices must be int32 or int64");
  const auto isExtent = [](int64_t extent) { return extent >= 0 && extent <= kMaxElements; };
  require(!range.extents.empty() && std::ranges::all_of(range.extents.capacities(), isExtent),
          "{} are no extents to check indices against", print(range.extents));
  return graph.add(
      {.kind = Node::Kind::Check,
       .type = {DType::Bool, {0}},
       .inputs = {indices},
       .attrs = Attrs{{"from_end", {range.negatives == Negatives::FromEnd ? 1 : 0}}}.set(
           "extents", range.extents),
       .name = std::move(label)});
}

NodeId addNonzeroCheck(Graph& graph, std::string message, NodeId values) {
  require(!isFloat(graph[values].type.dtype), "a check takes integers or bools");
  return graph.add({.kind = Node::Kind::Check,
                    .type = {DType::Bool, {0}},
                    .inputs = {values},
                    .name = std::move(message)});
}

Graph withoutChecks(const Graph& graph) {
  return rewriteGraph(graph, [](Graph& unchecked, Node node, NodeId) {
    return node.kind == Node::Kind::Check ? unchecked.addConstant(Tensor(node.type))
                                          : unchecked.add(std::move(node));
  });
}

IndexRange rangeOfCheck(const Attrs& attrs) {
  require(attrs.size() == 2 && attrs.contains("extents") && attrs.contains("from_end"),
          "a check has the attributes extents and from_end");
  return {attrs.dims("extents"),
          attrs.at("from_end") == Shape{0} ? Negatives::Refused : Negatives::FromEnd};
}

}  // namespace hone
