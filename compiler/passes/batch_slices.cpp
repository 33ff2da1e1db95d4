#include "compiler/passes/batch_slices.h"

#include "compiler/ops/op.h"

namespace hone {
namespace {

/// Judges the operators of one function in order.
class SliceChecker {
 public:
  SliceChecker(const Graph& function, int64_t batch) : function_(function), batch_(batch) {}

  bool run() {
    for (const Node& node : function_.nodes()) {
      const bool readsBatch =
          std::ranges::any_of(node.inputs, [&](NodeId id) { return isSliced(id); });
      if (readsBatch && !(holdsBatch(node, batch_) && keepsItemsApart(node))) return false;
      isSliced_.push_back(readsBatch ||
                          (node.kind == Node::Kind::Input && holdsBatch(node, batch_)));
    }
    return isSliced(function_.outputs()[0].node);
  }

 private:
  bool isSliced(NodeId id) const { return isSliced_[id]; }

  /// Whether the operand has the result's first axis, or is the same for all of that axis.
  bool isAligned(const Node& node, NodeId operand) const {
    const Shape& shape = function_.shape(operand);
    const bool hasAxis = count(shape) == node.type.rank() && shape[0] == node.type.shape[0];
    if (isSliced(operand)) return hasAxis;
    return count(shape) < node.type.rank() || shape[0] == 1;
  }

  bool keepsItemsApart(const Node& node) const {
    const auto first = [&](std::string_view name) { return node.attrs.find(name)->second.at(0); };
    const auto areAligned = [&] {
      return std::ranges::all_of(node.inputs, [&](NodeId id) { return isAligned(node, id); });
    };
    const bool onlyFirstIsSliced = std::ranges::none_of(std::span(node.inputs).subspan(1),
                                                        [&](NodeId id) { return isSliced(id); });
    if (node.op == "reshape") return true;
    if (node.op == "transpose") return first("order") == 0;
    if (node.op == "conv" || node.attrs.contains("window")) return onlyFirstIsSliced;
    if (node.op == "matmul") return node.type.rank() == 2 ? onlyFirstIsSliced : areAligned();
    if (node.op == "gather")
      return first("axis") == 0 ? !isSliced(node.inputs[0]) : onlyFirstIsSliced;
    if (node.op == "concat") return first("axis") != 0 && areAligned();
    if (node.op == "slice") return first("steps") == 1 && areAligned();
    if (node.attrs.contains("axes")) return !contains(node.attrs.at("axes"), 0) && areAligned();
    return (isElementwise(node) || isView(node)) && areAligned();
  }

  const Graph& function_;
  int64_t batch_;
  std::vector<bool> isSliced_;
};

}  // namespace

int64_t batchOf(const Graph& graph) {
  const std::vector<NodeId> inputs = graph.inputs();
  return inputs.empty() || graph.shape(inputs[0]).empty() ? 1 : graph.shape(inputs[0])[0];
}

bool holdsBatch(const Node& node, int64_t batch) {
  return node.type.rank() > 0 && node.type.elements() > 0 && node.type.shape[0] % batch == 0;
}

bool takesSlices(const Graph& function, int64_t batch) {
  return SliceChecker(function, batch).run();
}

Attrs attrsOfSlice(Attrs attrs, int64_t slices) {
  const auto shape = attrs.find("shape");
  if (shape != attrs.end() && !shape->second.empty()) shape->second[0] /= slices;
  return attrs;
}

}  // namespace hone
