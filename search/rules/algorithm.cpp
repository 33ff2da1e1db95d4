// Chooses among the algorithms of a product.
#include "compiler/schedule/algorithms.h"
#include "compiler/schedule/stored_constants.h"
#include "search/rules/reads.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// By default, only a dense 3x3 convolution takes a tile for less than this estimated gain.
constexpr double kLeastEstimatedGain = 1.5;
/// By default, no tiles magnify rounding more than those of F(4x4, 3x3) with integer points.
constexpr double kPreferredErrorGrowth = 31;
/// Weights may grow by this factor by default, and by this one at all.
constexpr int64_t kPreferredWeightGrowth = 4;
constexpr int64_t kMostWeightGrowth = 12;
constexpr int64_t kLongestFilter = 5;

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

/// Chooses F(tile, taps) for each axis of a convolution, from the last to the first.
class WinogradChooser {
 public:
  WinogradChooser(Draft& draft, int id, WinogradConv direct)
      : draft_(draft),
        id_(id),
        channels_(draft.stage(id).reduction.back()),
        filters_(draft.stage(id).type.shape.back()),
        direct_(std::move(direct)) {
    std::vector<WinogradConv> all{direct_};
    for (int axis = 0; axis < count(direct_.axes); ++axis) all = withFormsOf(axis, all);
    std::ranges::copy_if(all, std::back_inserter(forms_),
                         [&](const WinogradConv& conv) { return isOffered(conv); });
    const Dim batch = draft.builtStage(id).dim(0);
    if (batch.varies()) compromise_ = compromiseFor(batch.range());
  }

  /// Returns whether it rewrote the stage.
  bool run() {
    for (int axis = count(direct_.axes) - 1; axis >= 0; --axis) {
      const bool isLast = axis + 1 == count(direct_.axes);
      narrow(isLast ? "winograd" : fmt::format("winograd{}", axis), axis, &WinogradAxis::tile,
             isLast);
      narrow(fmt::format("taps{}", axis), axis, &WinogradAxis::taps, false);
    }
    const WinogradConv& conv = forms_.front();
    if (isDirect(conv)) return false;
    std::vector<FilterForm> forms;
    for (const WinogradAxis& axis : conv.axes) forms.push_back({axis.tile, axis.taps});
    draft_.apply(steps::Winograd{conv.name, !asBuilt(conv).hasPlainGrid(), forms});
    draft_.bilinear = partOf(draft_, conv);
    return true;
  }

 private:
  static bool isDirect(const WinogradConv& conv) {
    return std::ranges::all_of(conv.axes, [](const WinogradAxis& axis) { return axis.tile == 1; });
  }

  static std::vector<WinogradConv> withFormsOf(int number, const std::vector<WinogradConv>& convs) {
    std::vector<WinogradConv> all = convs;
    for (WinogradConv conv : convs) {
      WinogradAxis& axis = conv.axes[number];
      const int64_t window = axis.phaseWindow();
      // The fewest pieces that a transform can take, or one more.
      const int64_t fewest = ceilDiv(window, kLongestFilter);
      for (const int64_t taps : std::set{ceilDiv(window, fewest), ceilDiv(window, fewest + 1)}) {
        axis.taps = taps;
        const bool isWorthCutting = taps == window || taps >= 3;
        for (axis.tile = 2; taps > 1 && isWorthCutting && axis.points() <= kMostWinogradPoints;
             ++axis.tile) {
          if (axis.span() <= axis.outputs + axis.spacing()) all.push_back(conv);
        }
      }
    }
    return all;
  }

  static int64_t weightsOf(const WinogradConv& conv) {
    int64_t weights = conv.folds();
    for (const WinogradAxis& axis : conv.axes) weights *= axis.points();
    return weights;
  }

  WinogradConv asBuilt(WinogradConv conv) const {
    conv.batch = draft_.builtStage(id_).dim(0);
    for (int axis = 0; axis < count(conv.axes); ++axis)
      conv.axes[axis].varyingOutputs = draft_.builtStage(id_).dim(axis + 1);
    return conv;
  }

  /// All sizes of an image share one form of the weights, so that suits the middle of their ranges.
  WinogradConv atTypicalSize(WinogradConv conv) const {
    for (int axis = 0; count(conv.axes) > 1 && axis < count(conv.axes); ++axis)
      conv.axes[axis].outputs = draft_.builtStage(id_).dim(axis + 1).range().middle();
    return conv;
  }

  bool isOffered(const WinogradConv& conv) const {
    if (isDirect(conv)) return true;
    const bool fillsVectors = conv.groups == 1 || filters_ / conv.groups % draft_.target.lanes == 0;
    const bool savesProducts =
        conv.tiles() * weightsOf(conv) < direct_.tiles() * weightsOf(direct_);
    return fillsVectors && filters_ > 1 && channels_ * conv.folds() > 1 && savesProducts &&
           errorGrowthOf(conv) <= kMostErrorGrowth &&
           weightsOf(conv) <= kMostWeightGrowth * weightsOf(direct_);
  }

  bool suitsDefault(const WinogradConv& conv) const {
    if (isDirect(conv)) return true;
    // A microcontroller has no room for larger weights.
    if (draft_.target.isBareMetal) return false;
    if (isDense3x3(conv)) {
      const Shape result{conv.batch.constant(), conv.axes[0].outputs, conv.axes[1].outputs,
                         filters_};
      return isSquare(conv) && channels_ > 1 &&
             contains(winogradTilesFor(result), conv.axes[0].tile);
    }
    return !draft_.target.isC() && errorGrowthOf(conv) <= kPreferredErrorGrowth &&
           weightsOf(conv) <= kPreferredWeightGrowth * weightsOf(direct_) &&
           kLeastEstimatedGain * costOf(conv) <= costOf(atTypicalSize(direct_));
  }

  double costOf(const WinogradConv& conv) const { return estimateCost(conv, channels_, filters_); }

  WinogradConv bestFor(int64_t batch) const {
    std::vector<WinogradConv> forms = forms_;
    for (WinogradConv& conv : forms) {
      conv = atTypicalSize(conv);
      conv.batch = std::max<int64_t>(batch, 1);
    }
    return std::ranges::min(forms, {}, [&](const WinogradConv& conv) {
      return std::pair(!suitsDefault(conv), costOf(conv));
    });
  }

  /// One image wants small tiles, whose weights are few, and a batch wants large ones. They share
  /// their weights, so the first axis suits the one and the rest the other, and neither loses much.
  WinogradConv compromiseFor(const Interval& batches) const {
    WinogradConv mixed = bestFor(batches.highest);
    mixed.axes[0] = bestFor(batches.lowest).axes[0];
    return mixed;
  }

  /// Decides one number of one axis, and drops the forms that have another.
  void narrow(const std::string& what, int axis, int64_t WinogradAxis::* number, bool isForm) {
    const auto valueOf = [&](const WinogradConv& conv) { return conv.axes[axis].*number; };
    std::vector<int64_t> options;
    std::ranges::transform(forms_, std::back_inserter(options), valueOf);
    const int64_t preferred =
        valueOf(compromise_ ? *compromise_ : bestFor(direct_.batch.constant()));
    const int64_t value = draft_.chooseForWeights(id_, what, options, preferred, isForm);
    std::erase_if(forms_, [&](const WinogradConv& conv) { return valueOf(conv) != value; });
  }

  Draft& draft_;
  int id_;
  int64_t channels_;  ///< Of one group.
  int64_t filters_;
  WinogradConv direct_;
  std::vector<WinogradConv> forms_;  ///< Those that agree with the decisions so far.
  std::optional<WinogradConv> compromise_;
};

/// Never the default: it mixes neighbouring rows, and multiplies the size of the weights.
void chooseStrassen(Draft& draft, int id) {
  const Stage stage = draft.stage(id);
  const auto isStoredNarrow = [&](int operand) {
    return storedTypeOf(draft.program(), operand) != draft.stage(operand).type.dtype;
  };
  if (!isMatrixProduct(stage) || draft.sharesWeights() ||
      std::ranges::any_of(draft.program().producersOf(id), isStoredNarrow))
    return;
  const int64_t columns = stage.type.shape.back();
  const int64_t rows = stage.type.elements() / columns;
  const int64_t lanes = draft.target.lanes;
  std::vector<int64_t> options{0};
  for (int levels = 1; levels <= kMostStrassenLevels; ++levels) {
    const int64_t parts = int64_t{1} << levels;
    const bool isLarge = rows >= parts * kFewestStrassenRows &&
                         stage.reduction.back() >= parts * kFewestStrassenTerms;
    if (isLarge && columns % (parts * lanes) == 0 && stage.reduction.back() % parts == 0)
      options.push_back(levels);
  }
  const auto levels = static_cast<int>(draft.chooseForm(id, "strassen", options, 0));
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
      if (out[3] == 1 || out[1] * out[2] == 1) return;
      // The first transform back gives `[tile..., output, point, filter]`.
      const Stage& back = draft.stage(given.outputs[0]);
      draft.bilinear = partOf(
          draft, {.name = stage.name, .axes = squareTiles(out, back.extent(back.rank() - 3))});
      return;
    }
    if (!isFloatProduct(stage) || !readsElementForElement(draft.program(), draft.output(), id))
      continue;
    const std::optional<WinogradConv> conv = convolutionOf(draft.program(), id);
    if (!conv || !WinogradChooser(draft, id, *conv).run()) chooseStrassen(draft, id);
    return;
  }
}

}  // namespace hone
