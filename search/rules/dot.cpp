#include "compiler/ops/precision.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// In a depthwise convolution the lanes run along the data too, so a word has only one term.
bool canShareWords(const Draft& draft, int id, const NarrowProduct& product) {
  const Stage& stage = draft.stage(id);
  const Read data = readsOf(draft.program(), id)[0];
  const bool isDepthwise =
      data.offset.stride(vectorAxisOf(stage)) == 1 && stage.reduction.back() == 1;
  return product.axis >= 0 && !isDepthwise;
}

/// Whether the target has an instruction for four products of bytes that suits these operands.
bool suitsQuads(const Target& target, const NarrowProduct& product, bool areSumsCheap) {
  if (target.isC()) return false;
  if (!target.has("avx512vnni") && !target.has("avxvnni") && !target.has("dotprod")) return false;
  if (product.weights->type != DType::Int8 || info(product.data->type).bytes != 1) return false;
  // Data of the other signedness needs the sums of the weights.
  return areSumsCheap || product.data->type == (target.isX86() ? DType::UInt8 : DType::Int8);
}

/// Nothing means plain multiplications.
std::optional<DotForm> chooseForm(Draft& draft, int id, const NarrowProduct& product) {
  const bool isX86 = draft.target.isX86();
  const bool constantWeights = draft.program().constantStages()[product.weights->tensor];
  if (product.isOfBfloats()) {
    const bool hasPairs = draft.target.has(kBfloatFeature) && canShareWords(draft, id, product);
    return hasPairs ? std::optional(kShortPairs) : std::nullopt;
  }
  if (!canShareWords(draft, id, product))
    return isX86 && constantWeights ? std::optional(kSingleTerms) : std::nullopt;

  const bool areSumsCheap = constantWeights || isNarrowed(draft.stage(product.weights->tensor));
  const bool hasQuads = suitsQuads(draft.target, product, areSumsCheap);
  // Only x86 has an instruction for pairs, and so a choice.
  if (!isX86) return hasQuads ? std::optional(kSignedQuads) : std::nullopt;
  if (draft.encoding && draft.encoding->isWidened) return kShortPairs;
  if (hasQuads && draft.chooseForWeights(id, "quads", {0, 1}, 1) != 0) return kUnsignedQuads;
  if (product.weights->type != DType::Int8) return kShortPairs;

  // Bytes are widened on every use, which pays where few rows share the trip from memory.
  constexpr int64_t kFewRows = 16;
  const TensorType& type = draft.stage(id).type;
  const int64_t rows = type.elements() / std::max<int64_t>(type.shape.back(), 1);
  const bool prefersBytes = rows <= kFewRows || draft.sharesPanels;
  return draft.chooseForWeights(id, "byte_weights", {0, 1}, prefersBytes ? 1 : 0) != 0
             ? kPairsWithByteWeights
             : kShortPairs;
}

}  // namespace

void chooseDotProducts(Draft& draft) {
  for (const int id : draft.runningStages()) {
    const std::optional<NarrowProduct> product = narrowProductOf(draft.stage(id));
    if (!product) continue;
    const std::optional<DotForm> form = chooseForm(draft, id, *product);
    if (!form) continue;
    draft.apply(steps::Dot{draft.nameOf(id), *form});
    // The step may have moved the sum into a stage of its own.
    if (draft.bilinear && !draft.stage(id).reduces())
      draft.bilinear->stages.product = draft.program().producersOf(id).front();
  }
}

}  // namespace hone
