// Opens the calls that a grouping changes into their operators, and makes calls of those again.
#include "compiler/passes/regroup.h"

#include <set>

#include "compiler/ops/builder.h"
#include "compiler/ops/encoding.h"
#include "compiler/ops/narrow_tensor.h"
#include "compiler/passes/batch_slices.h"
#include "compiler/passes/calls.h"

namespace hone {
namespace {

std::vector<Regrouping> chosenRegroupings(const Graph& fused, const PassContext& context) {
  if (context.choices.empty()) return {};
  std::vector<Regrouping> options = regroupingsOf(fused);
  std::map<std::string, std::vector<std::string>> names;
  for (const Regrouping& option : options) {
    std::vector<std::string>& ofSite =
        names.try_emplace(option.site, 1, std::string(kAsFused)).first->second;
    if (!contains(ofSite, option.option)) ofSite.push_back(option.option);
  }
  std::set<NodeId> taken;
  std::erase_if(options, [&](const Regrouping& option) {
    const bool applies =
        context.choose(option.site, names[option.site], std::string(kAsFused)) == option.option &&
        std::ranges::none_of(option.calls, [&](NodeId call) { return taken.contains(call); });
    if (applies) taken.insert(option.calls.begin(), option.calls.end());
    return !applies;
  });
  return options;
}

class Regrouper {
 public:
  Regrouper(const Graph& fused, const std::vector<Regrouping>& chosen)
      : fused_(fused), values_(fused.size(), kNoNode) {
    for (const Regrouping& option : chosen) {
      for (const NodeId call : option.calls) options_[call] = &option;
    }
  }

  Regrouped run(bool linkParams) && {
    // An option may need an operand of a later call.
    for (NodeId id = 0; id < fused_.size(); ++id) {
      if (fused_[id].isConstant() || fused_[id].kind == Node::Kind::Input) copy(id);
    }
    for (NodeId id = 0; id < fused_.size(); ++id) {
      if (const auto option = options_.find(id); option != options_.end()) {
        apply(*option->second, id);
      } else if (values_[id] == kNoNode) {
        copy(id);
      }
    }
    for (Output output : fused_.outputs()) {
      output.node = values_[output.node];
      graph_.addOutput(std::move(output));
    }
    kept_.resize(graph_.size(), Kept::None);
    Regrouped result{makeCalls(graph_, kept_, linkParams)};
    for (const auto& [id, origin] : origins_) {
      if (kept_[id] == Kept::Whole) result.origins.push_back(origin);
    }
    return result;
  }

 private:
  using Values = std::vector<NodeId>;

  NodeId keep(NodeId id, Kept kept, NodeId origin) {
    kept_.resize(graph_.size(), Kept::None);
    kept_[id] = kept;
    origins_[id] = origin;
    return id;
  }

  void copy(NodeId id) {
    Node node = fused_[id];
    for (NodeId& input : node.inputs) input = values_[input];
    values_[id] = graph_.add(std::move(node));
    if (fused_[id].kind == Node::Kind::Call && fused_[id].type.elements() > 0)
      keep(values_[id], Kept::Whole, id);
  }

  /// For each node of the call's function that is no operator, what stands for it.
  Values operandsOf(NodeId call) {
    Values operands;
    auto argument = fused_[call].inputs.begin();
    for (const Node& node : fused_[call].function->nodes()) {
      const bool isPassed = node.kind == Node::Kind::Input || node.kind == Node::Kind::Parameter;
      operands.push_back(isPassed            ? values_[*argument++]
                         : node.isConstant() ? graph_.add(node)
                                             : kNoNode);
    }
    return operands;
  }

  /// Adds the operators of a call, and returns the last. `joints` becomes of the parts of a chain.
  NodeId open(NodeId call, Values nodes, Kept joints = Kept::InPieces, int64_t slices = 1) {
    const Graph& function = *fused_[call].function;
    const Regrouping& option = *options_.at(call);
    const bool splits = option.kind == Regrouping::Kind::SplitEpilogue;
    for (NodeId id = 0; id < function.size(); ++id) {
      const Node& node = function[id];
      if (node.kind != Node::Kind::Operator) continue;
      Values inputs;
      for (const NodeId input : node.inputs) inputs.push_back(nodes[input]);
      if (node.op == "keep") {
        const bool isOperand = function[node.inputs[0]].kind != Node::Kind::Operator;
        nodes[id] = isOperand ? addOp(graph_, "copy", inputs) : inputs[0];
        keep(nodes[id], joints, call);
        continue;
      }
      const bool isSliced = std::ranges::any_of(node.inputs, [&](NodeId input) {
        return graph_.shape(nodes[input]) != function.shape(input);
      });
      if (multiplies(node) && narrowed_.contains(&option))
        inputs[0] = widen(narrowed_[&option], node, function.dims(node.inputs[0]));
      Attrs attrs = attrsOfSlice(node.attrs, isSliced ? slices : 1);
      if (option.kind == Regrouping::Kind::Encode && multiplies(node)) {
        const EncodingOption encoding = encodingOptionsOf(function).at(option.size);
        attrs[encoding.attribute] = {encoding.value};
      }
      nodes[id] = addOp(graph_, node.op, inputs, std::move(attrs));
      if (splits && findOp(node.op).fusion == Fusion::Heavy) keep(nodes[id], Kept::Whole, call);
    }
    return nodes[function.outputs()[0].node];
  }

  void apply(const Regrouping& option, NodeId call) {
    using enum Regrouping::Kind;
    const bool isFirst = call == option.calls[0];
    if (isFirst && option.kind == Slice) slice(option);
    if (isFirst && option.kind == Merge) merge(option);
    if (option.kind == Slice || values_[call] != kNoNode) return;
    const NodeId result =
        open(call, operandsOf(call), option.kind == Unchain ? Kept::Whole : Kept::InPieces);
    if (isFirst && (option.kind == Narrow || option.kind == NarrowCopy)) {
      storeNarrow(values_[call] = result, option);
    } else if (isFirst && option.kind == Block) {
      values_[call] = storeInBlocks(result, option.size, call);
    } else if (isFirst && option.kind == Join) {
      values_[call] = result;
    } else {
      values_[call] =
          keep(result, isFirst && option.kind == Chain ? Kept::InPieces : Kept::Whole, call);
    }
  }

  /// Returns a view of the stored tensor in its old shape.
  NodeId storeInBlocks(NodeId value, int64_t block, NodeId call) {
    const Shape shape = graph_.shape(value);
    const Shape blocks{elementCount(shape) / shape.back(), shape.back() / block, block};
    const Attrs swap{{"order", {1, 0, 2}}};
    const NodeId stored =
        addOp(graph_, "transpose", {addOp(graph_, "reshape", {value}, {{"shape", blocks}})}, swap);
    keep(stored, Kept::Whole, call);
    return addOp(graph_, "reshape", {addOp(graph_, "transpose", {stored}, swap)},
                 {{"shape", shape}});
  }

  void storeNarrow(NodeId value, const Regrouping& option) {
    const NodeId call = option.calls[0];
    const Node& product =
        *std::ranges::find_if(fused_[option.calls[1]].function->nodes(), multiplies);
    if (option.kind == Regrouping::Kind::NarrowCopy) {
      keep(value, Kept::Whole, call);
    } else if (narrowFormatOf(product.attrs) != NarrowFormat::Bfloat16) {
      // A scale needs its whole row.
      keep(value, Kept::InPieces, call);
    }
    narrowed_[&option] =
        keep(addOp(graph_, "narrow", {value}, narrowingFor(product)), Kept::Whole, call);
  }

  /// The data of a product, from the tensor that holds its rows.
  NodeId widen(NodeId stored, const Node& product, const Dims& data) {
    Dims rows = data;
    rows.back() = graph_.dims(stored).back();
    if (rows != graph_.dims(stored)) stored = alias(graph_, stored, rows);
    return addOp(graph_, "widen", {stored}, wideningFor(product, data.back().constant()));
  }

  void merge(const Regrouping& option) {
    const std::span<const NodeId> products = std::span(option.calls).first(option.size);
    std::vector<Values> operands;
    for (const NodeId call : products) operands.push_back(operandsOf(call));
    Values merged = operands[0];
    for (int id = 0; id < count(merged); ++id) {
      if (merged[id] == kNoNode || !graph_[merged[id]].isConstant() ||
          graph_[merged[id]].isScalar())
        continue;
      Graph joining;
      Values parts;
      for (const Values& own : operands) parts.push_back(joining.addConstant(graph_[own[id]].data));
      const NodeId whole =
          addOp(joining, "concat", parts, {{"axis", {graph_[merged[id]].type.rank() - 1}}});
      merged[id] = graph_.addConstant(ConstantValues(joining).valueOf(whole));
    }
    const NodeId all = keep(open(products[0], merged), Kept::Whole, products[0]);
    const Dims shape = fused_.dims(products[0]);
    Shape starts(shape.size());
    for (const NodeId call : products) {
      values_[call] =
          addOp(graph_, "slice", {all},
                Attrs{{"starts", starts}, {"steps", Shape(shape.size(), 1)}}.set("shape", shape));
      starts.back() += shape.back().constant();
    }
  }

  /// A gather, since a slice's position would be an attribute, and make a task of each.
  NodeId copySlice(NodeId whole, int64_t number, int64_t slices, NodeId call) {
    Shape shape = graph_.shape(whole);
    shape[0] /= slices;
    const NodeId rows =
        addOp(graph_, "reshape", {whole}, {{"shape", {slices, elementCount(shape)}}});
    const NodeId position = graph_.addConstant(Tensor::ofIntegers({DType::Int64, {1}}, {number}));
    const NodeId row = addOp(graph_, "gather", {rows, position}, {{"axis", {0}}});
    return keep(addOp(graph_, "reshape", {row}, {{"shape", shape}}), Kept::Whole, call);
  }

  void slice(const Regrouping& option) {
    const int64_t batch = batchOf(fused_);
    const int64_t slices = batch / option.size;
    std::map<NodeId, NodeId> inputs;  // Those that hold the batch, with a call that reads each.
    for (const NodeId call : option.calls) {
      for (const NodeId input : fused_[call].inputs) {
        if (!fused_[input].isConstant() && holdsBatch(fused_[input], batch) &&
            values_[input] != kNoNode)
          inputs.try_emplace(input, call);
      }
    }
    const Values whole = values_;
    std::map<NodeId, Values> results;
    for (int64_t number = 0; number < slices; ++number) {
      for (const auto& [input, call] : inputs)
        values_[input] = copySlice(whole[input], number, slices, call);
      for (const NodeId call : option.calls) {
        values_[call] =
            keep(open(call, operandsOf(call), Kept::InPieces, slices), Kept::Whole, call);
        results[call].push_back(values_[call]);
      }
    }
    values_ = whole;
    for (const NodeId call : readAfter(option.calls))
      values_[call] =
          keep(addOp(graph_, "concat", results[call], {{"axis", {0}}}), Kept::Whole, call);
  }

  /// The calls of a run whose results are needed outside it.
  std::vector<NodeId> readAfter(std::vector<NodeId> run) const {
    std::vector<int> uses = fused_.useCounts();
    for (const NodeId call : run) {
      for (const NodeId input : fused_[call].inputs) --uses[input];
    }
    std::erase_if(run, [&](NodeId call) { return uses[call] == 0; });
    return run;
  }

  const Graph& fused_;
  std::map<NodeId, const Regrouping*> options_;  ///< By the calls that they change.
  Graph graph_;
  Values values_;                                 ///< What stands for each node of the fused graph.
  std::map<const Regrouping*, NodeId> narrowed_;  ///< What their products read.
  std::vector<Kept> kept_;
  std::map<NodeId, NodeId> origins_;
};

}  // namespace

Regrouped regroup(const Graph& fused, const PassContext& context) {
  const std::vector<Regrouping> chosen = chosenRegroupings(fused, context);
  if (!chosen.empty()) return Regrouper(fused, chosen).run(context[kFuseLinkParams] != 0);
  Regrouped same{fused};
  for (NodeId id = 0; id < fused.size(); ++id) {
    if (fused[id].kind == Node::Kind::Call && fused[id].type.elements() > 0)
      same.origins.push_back(id);
  }
  return same;
}

}  // namespace hone
