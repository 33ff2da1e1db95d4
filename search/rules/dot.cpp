#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// The arguments of the `dot` step, or none for plain multiplications.
Shape chooseForm(Draft& draft, int id, const NarrowProduct& product) {
  const Target& target = draft.target;
  const Stage& stage = draft.stage(id);
  const bool constantWeights = draft.program().constantStages()[product.weights->tensor];
  // In a depthwise convolution the lanes run along the data too, so a word has only one term.
  const int vectorAxis = vectorAxisOf(stage);
  const Read data = readsOf(draft.program(), id)[0];
  if (product.axis < 0 || (data.offset.stride(vectorAxis) == 1 && stage.reduction.back() == 1))
    return target.isX86() && constantWeights ? Shape{1, 2, 0} : Shape{};

  const bool byteWeights = product.weights->type == DType::Int8;
  const DType quadData = target.isX86() ? DType::UInt8 : DType::Int8;
  const bool hasQuads =
      !target.isC() && (target.has("avx512vnni") || target.has("avxvnni") || target.has("dotprod"));
  const bool suitsQuads = hasQuads && byteWeights && info(product.data->type).bytes == 1 &&
                          (constantWeights || product.data->type == quadData);
  if (suitsQuads && (!target.isX86() || draft.flag(id, "quads", true)))
    return {4, 1, quadData == DType::UInt8 ? 1 : 0};
  if (!target.isX86()) return {};
  // Bytes are widened on every use, which pays where few rows share the trip from memory.
  constexpr int64_t kFewRows = 16;
  const int64_t rows = stage.type.elements() / std::max<int64_t>(stage.type.shape.back(), 1);
  return {2, byteWeights && draft.flag(id, "byte_weights", rows <= kFewRows) ? 1 : 2, 0};
}

}  // namespace

void chooseDotProducts(Draft& draft) {
  for (const int id : draft.runningStages()) {
    const std::optional<NarrowProduct> product = narrowProductOf(draft.stage(id));
    if (!product) continue;
    if (const Shape form = chooseForm(draft, id, *product); !form.empty())
      draft.step("dot", {id}, form);
  }
}

}  // namespace hone
