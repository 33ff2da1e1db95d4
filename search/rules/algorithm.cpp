// Chooses among the algorithms of a product.
#include "compiler/ops/narrow_product.h"
#include "compiler/schedule/algorithms.h"
#include "compiler/schedule/stored_constants.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"
#include "search/rules/winograd_forms.h"

namespace hone {
namespace {

/// Strassen's products keep at least this many rows and terms, or their sums cost what they save.
constexpr int64_t kFewestStrassenRows = 12;
constexpr int64_t kFewestStrassenTerms = 32;

BilinearPart partOf(const Draft& draft, const WinogradConv& conv) {
  BilinearPart part{BilinearStages(draft.program(), conv.name), {1}};
  for (const WinogradAxis& axis : conv.axes) {
    if (axis.tile > 1) {
      part.lastAxis = count(part.spans);
      part.lastSpacing = axis.spacing();
    }
    part.spans.push_back(axis.span());
  }
  part.spans.push_back(1);
  return part;
}

/// An encoding follows from the function at any size, so that all its buckets get the same.
std::vector<FilterForm> winogradFormsOf(Draft& draft, int id) {
  const int64_t tile = draft.encoding ? draft.encoding->winogradTile : 0;
  const auto choose = [&](const std::string& what, std::vector<int64_t> options, int64_t preferred,
                          bool isForm) {
    const bool isGiven = tile > 0 && what.starts_with("winograd");
    return draft.chooseForWeights(id, what, std::move(options), isGiven ? tile : preferred, isForm);
  };
  if (!draft.encoding) return chooseWinogradForms(draft.program(), id, draft.target, choose);
  return chooseWinogradForms(*draft.ranged, stageNamed(*draft.ranged, draft.nameOf(id)),
                             draft.target, choose);
}

/// Returns whether it rewrote the stage.
bool chooseWinograd(Draft& draft, int id) {
  std::optional<WinogradConv> conv = convolutionOf(draft.program(), id);
  const std::vector<FilterForm> forms =
      conv ? winogradFormsOf(draft, id) : std::vector<FilterForm>();
  if (!conv || forms.empty()) return false;
  WinogradConv built = *conv;
  built.batch = draft.builtStage(id).dim(0);
  for (int axis = 0; axis < count(forms); ++axis) {
    conv->axes[axis].tile = forms[axis].tile;
    conv->axes[axis].taps = forms[axis].taps;
    built.axes[axis] = conv->axes[axis];
    built.axes[axis].varyingOutputs = draft.builtStage(id).dim(axis + 1);
  }
  draft.apply(steps::Winograd{conv->name, !built.hasPlainGrid(), forms});
  draft.bilinear = partOf(draft, *conv);
  return true;
}

/// Never the default: it mixes neighbouring rows, and multiplies the size of the weights.
void chooseStrassen(Draft& draft, int id) {
  const Stage stage = draft.stage(id);
  const auto isStoredNarrow = [&](int operand) {
    return storedTypeOf(draft.program(), operand) != draft.stage(operand).type.dtype;
  };
  const Dims built = draft.builtStage(id).type.dims();
  if (!isMatrixProduct(stage) || !hasPlainRows(built, built) || built.back().varies() ||
      draft.builtStage(id).dim(stage.axisCount() - 1).varies() ||
      std::ranges::any_of(draft.program().producersOf(id), isStoredNarrow))
    return;
  const int64_t columns = stage.type.shape.back();
  const int64_t rows = stage.type.elements() / columns;
  const int64_t lanes = draft.target.lanes;
  std::vector<int64_t> options{0};
  for (int levels = 1; levels <= kMostStrassenLevels; ++levels) {
    const int64_t parts = int64_t{1} << levels;
    const bool isLarge = (draft.encoding || rows >= parts * kFewestStrassenRows) &&
                         stage.reduction.back() >= parts * kFewestStrassenTerms;
    if (isLarge && columns % (parts * lanes) == 0 && stage.reduction.back() % parts == 0)
      options.push_back(levels);
  }
  const int64_t preferred = draft.encoding && draft.encoding->isStrassen ? 1 : 0;
  const auto levels =
      static_cast<int>(draft.chooseForWeights(id, "strassen", options, preferred, true));
  if (levels == 0) return;
  for (int axis = stage.rank() - 3; axis >= 0; --axis) {
    for (const int fused : std::set{id, draft.output()})
      draft.apply(steps::Fuse{draft.nameOf(fused), axis});
  }
  draft.apply(steps::Strassen{stage.name, levels, lanes});
  const int64_t parts = int64_t{1} << levels;
  draft.bilinear = {BilinearStages(draft.program(), stage.name), {parts, parts}};
}

}  // namespace

void chooseAlgorithm(Draft& draft) {
  // The transforms take over the output's loops, which in a chain are not all its own.
  if (draft.isNested() || !draft.keptOperands().empty()) return;
  for (const int id : draft.runningStages()) {
    const Stage& stage = draft.stage(id);
    if (stage.type.shape != draft.stage(draft.output()).type.shape) continue;
    // A narrow convolution's error depends on its algorithm, so that is part of its definition.
    if (const BilinearStages given(draft.program(), stage.name); given.gathered >= 0) {
      const Shape& out = stage.type.shape;
      if (out.back() == 1 || elementCount(out) == out[0] * out.back()) return;
      const Shape& tiling = draft.stage(given.gathered).tiling;
      BilinearPart& part =
          draft.bilinear.emplace(given, Shape(out.size(), 1), count(out) - 2, tiling.back());
      std::copy(tiling.begin(), tiling.end() - 1, part.spans.begin() + 1);
      return;
    }
    if (!isFloatProduct(stage) || !readsElementForElement(draft.program(), draft.output(), id))
      continue;
    // Whether an earlier part of a chain is nested differs between schedules.
    if (draft.encoding && draft.output() != draft.result) return;
    if (!chooseWinograd(draft, id)) chooseStrassen(draft, id);
    return;
  }
}

}  // namespace hone
