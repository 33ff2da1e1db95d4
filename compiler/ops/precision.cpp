#include "compiler/ops/precision.h"

#include "compiler/ops/op.h"
#include "compiler/support/error.h"

namespace hone {

std::optional<NarrowFormat> narrowFormatOf(const Attrs& attrs, std::string_view name) {
  using enum NarrowFormat;
  const auto found = attrs.find(name);
  if (found == attrs.end()) return std::nullopt;
  for (const NarrowFormat format : {UInt8, Int8, Int16, Float16, Bfloat16}) {
    if (found->second == Shape{static_cast<int64_t>(format)}) return format;
  }
  fail("{} is {}, but must be 2, 3, 5, 10 or 16", name, print(found->second));
}

std::string_view nameOf(NarrowFormat format) {
  return format == NarrowFormat::Bfloat16 ? "bfloat16" : info(static_cast<DType>(format)).name;
}

int64_t mostTermsOf(NarrowFormat format) {
  // Rounding adds up to half the root of the depth to a norm of 32767, which may grow to 46340.
  constexpr int64_t kMostShortTerms = int64_t{1} << 29;
  constexpr int64_t kMostByteTerms = INT32_MAX / (UINT8_MAX * INT8_MAX);
  if (format == NarrowFormat::Bfloat16) return kMaxElements;
  return isScaledByNorm(format) ? kMostShortTerms : kMostByteTerms;
}

bool isNarrowed(const Stage& stage) { return stage.isComputed() && narrows(stage.body); }

bool isNarrowed(const Program& program) {
  return std::ranges::any_of(program.ancestors(program.output()),
                             [&](int id) { return isNarrowed(program[id]); });
}

std::string arithmeticSuffix(const Node& node) {
  std::string suffix = node.attrs.contains(kApproximateAttribute.name) ? ":rough" : "";
  if (const std::optional<NarrowFormat> format = narrowFormatOf(node.attrs)) {
    if (node.op == "block_matmul") suffix += fmt::format(":w{}", node.attrs.at("bits")[0]);
    suffix += fmt::format(":{}", nameOf(*format));
  }
  if (const auto tile = node.attrs.find(kWinogradAttribute.name); tile != node.attrs.end())
    suffix += fmt::format(":winograd{}", tile->second.at(0));
  if (const auto terms = node.attrs.find(kSplitAttribute.name); terms != node.attrs.end())
    suffix += fmt::format(":split{}", terms->second.at(0));
  for (const AttributeDef& mark :
       {kMixedAttribute, kUnpackedAttribute, kStrassenAttribute, kWidenedAttribute})
    suffix += node.attrs.contains(mark.name) ? fmt::format(":{}", mark.name) : "";
  return suffix;
}

Graph withExactArithmetic(const Graph& function) {
  Graph exact;
  for (Node node : function.nodes()) {
    for (const AttributeDef& attribute :
         {kNarrowAttribute, kSplitAttribute, kUnpackedAttribute, kWinogradAttribute,
          kMixedAttribute, kRowsApartAttribute, kSingleRowAttribute, kApproximateAttribute,
          kStrassenAttribute, kWidenedAttribute})
      node.attrs.erase(std::string(attribute.name));
    exact.add(std::move(node));
  }
  exact.point = function.point;
  exact.addOutput(function.outputs().at(0));
  return exact;
}

double flopsOf(const Graph& function) { return toProgram(withExactArithmetic(function)).flops(); }

}  // namespace hone
