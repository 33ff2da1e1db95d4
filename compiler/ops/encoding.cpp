#include "compiler/ops/encoding.h"

#include "compiler/ops/narrow_product.h"
#include "compiler/ops/op.h"
#include "compiler/ops/precision.h"

namespace hone {
namespace {

/// Each bucket can have a copy of smaller weights.
constexpr int64_t kFewestSharedBytes = 4096;

/// In a smaller product, Strassen's sums cost what they save.
constexpr int64_t kFewestStrassenTerms = 256;

bool isLargeWeight(const Node& node) {
  return (node.isConstant() || node.kind == Node::Kind::Parameter) &&
         node.type.bytes() > kFewestSharedBytes;
}

}  // namespace

std::optional<Encoding> encodingOf(const Graph& function) {
  const bool isShared = !function.symbols().empty() || hasTiedWeights(function);
  if (!isShared || std::ranges::none_of(function.nodes(), isLargeWeight)) return std::nullopt;
  Encoding encoding;
  for (const Node& node : function.nodes()) {
    if (const auto tile = node.attrs.find(kWinogradAttribute.name); tile != node.attrs.end())
      encoding.winogradTile = tile->second.at(0);
    encoding.isStrassen |= node.attrs.contains(kStrassenAttribute.name);
    encoding.isWidened |= node.attrs.contains(kWidenedAttribute.name);
  }
  return encoding;
}

std::vector<EncodingOption> encodingOptionsOf(const Graph& function) {
  if (function.symbols().empty() || hasTiedWeights(function) ||
      std::ranges::count_if(function.nodes(), multiplies) != 1)
    return {};
  const Node& product = *std::ranges::find_if(function.nodes(), multiplies);
  const Node& weights = function[product.inputs[1]];
  if (!isLargeWeight(weights) || !findOp(product.op).takes(kWidenedAttribute.name)) return {};
  const auto marked = [](const AttributeDef& mark) {
    return std::vector<EncodingOption>{{std::string(mark.name), std::string(mark.name)}};
  };
  const std::optional<NarrowFormat> format = narrowFormatOf(product.attrs);
  if (format == NarrowFormat::Int8 || format == NarrowFormat::UInt8 ||
      (product.type.dtype == DType::Int32 && weights.type.dtype == DType::Int8))
    return marked(kWidenedAttribute);
  if (format || weights.type.dtype != DType::Float32) return {};
  const Shape& shape = weights.type.shape;
  if (product.op == "matmul") {
    const bool suits = count(shape) == 2 && std::ranges::min(shape) >= kFewestStrassenTerms &&
                       hasPlainRows(product.type.dims(), product.type.dims());
    return suits ? marked(kStrassenAttribute) : std::vector<EncodingOption>();
  }
  const Shape window(shape.begin(), shape.end() - 2);
  if (elementCount(window) == 1 || shape[shape.size() - 2] == 1) return {};
  const std::string tile(kWinogradAttribute.name);
  return {
      {"direct", tile, 1}, {"winograd2", tile, 2}, {"winograd4", tile, 4}, {"winograd6", tile, 6}};
}

}  // namespace hone
