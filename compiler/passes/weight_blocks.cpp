#include "compiler/passes/weight_blocks.h"

#include "compiler/ops/builder.h"
#include "compiler/ops/precision.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/passes/call_maker.h"

namespace hone {
namespace {

/// Fewer weights stay in the nearest caches as they are.
constexpr int64_t kFewestRoundedWeights = 16384;

bool isSameTensor(const Tensor& a, const Tensor& b) {
  return a.data<char>() == b.data<char>() && a.type() == b.type();
}

Attrs blockAttrsOf(const Node& product, int64_t bits, bool isUnpacked) {
  const bool isShort = narrowFormatOf(product.attrs) == NarrowFormat::Int16;
  const NarrowFormat format = isShort ? NarrowFormat::Int16 : NarrowFormat::Int8;
  Attrs attrs{{"bits", {bits}},
              {std::string(kNarrowAttribute.name), {static_cast<int64_t>(format)}}};
  // A single row waits for the weights, so its second digit costs next to nothing.
  const Dim rows = product.type.dim(0);
  if (!isShort && (rows == 1 || canBeUnit(rows)))
    attrs[std::string(kSingleRowAttribute.name)] = {1};
  if (isUnpacked) attrs[std::string(kUnpackedAttribute.name)] = {1};
  if (product.attrs.contains(kTiedAttribute.name)) attrs[std::string(kTiedAttribute.name)] = {1};
  return attrs;
}

}  // namespace

const Node* roundableProductOf(const Graph& function) {
  if (std::ranges::count_if(function.nodes(), multiplies) != 1) return nullptr;
  const Node& product = *std::ranges::find_if(function.nodes(), multiplies);
  if (product.op != "matmul" || product.type.dtype != DType::Float32 || product.type.rank() != 2)
    return nullptr;
  const Node& weights = function[product.inputs[1]];
  const bool suits = (weights.isConstant() || weights.kind == Node::Kind::Parameter) &&
                     isFloat(weights.type.dtype) && weights.type.shape[0] % kRoundedBlock == 0 &&
                     weights.type.elements() >= kFewestRoundedWeights;
  return suits ? &product : nullptr;
}

Tensor constantIn(const Graph& fused, const Node& call, NodeId inner) {
  const Graph& function = *call.function;
  if (function[inner].isConstant()) return function[inner].data;
  const auto isPassed = [](const Node& node) {
    return node.kind == Node::Kind::Input || node.kind == Node::Kind::Parameter;
  };
  const auto first = function.nodes().begin();
  return fused[call.inputs[std::count_if(first, first + inner, isPassed)]].data;
}

bool looksUpColumnsOf(const Graph& fused, const Node& call, const Tensor& weights) {
  return call.kind == Node::Kind::Call &&
         std::ranges::any_of(call.function->nodes(), [&](const Node& node) {
           return node.op == "gather_columns" &&
                  isSameTensor(constantIn(fused, call, node.inputs[0]), weights);
         });
}

Node withBlockWeights(Graph& fused, const Node& call, const Tensor& weights,
                      const RoundedWeights& rounded, int64_t bits, bool isUnpacked) {
  CallMaker maker(fused);
  Graph& body = maker.body;
  const NodeId words = body.addConstant(rounded.words);
  const NodeId scales = body.addConstant(rounded.blockScales);
  const NodeId zero = scalarOfType(body, DType::UInt8, int64_t{1} << (bits - 1));
  const NodeId columnScales = body.addConstant(rounded.columnScales);
  const auto onOperator = [&](Node node) {
    if (node.op == "matmul" && isSameTensor(body[node.inputs[1]].data, weights)) {
      const NodeId product = addOp(body, "block_matmul", {node.inputs[0], words, scales, zero},
                                   blockAttrsOf(node, bits, isUnpacked));
      return addOp(body, "mul", {product, columnScales});
    }
    if (node.op != "gather_columns" || !isSameTensor(body[node.inputs[0]].data, weights))
      return body.add(std::move(node));
    const NodeId indices = node.inputs[1];
    const NodeId columns =
        addOp(body, "gather_blocks", {words, indices, scales, zero}, {{"bits", {bits}}});
    const NodeId asRows =
        body.addConstant(rounded.columnScales.reshaped({weights.type().shape[1], 1}));
    const NodeId result =
        addOp(body, "mul", {columns, addOp(body, "gather", {asRows, indices}, {{"axis", {0}}})});
    if (node.type.dtype == DType::Float32) return result;
    return addOp(body, "cast", {result}, {{"to", {static_cast<int64_t>(node.type.dtype)}}});
  };
  const NodeId result = maker.open(call, std::bind_front(&CallMaker::take, &maker), onOperator);
  return std::move(maker).close(result);
}

}  // namespace hone
