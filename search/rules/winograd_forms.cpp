#include "search/rules/winograd_forms.h"

#include <set>

#include "compiler/schedule/algorithms.h"

namespace hone {
namespace {

/// By default, only a dense 3x3 convolution takes a tile for less than this estimated gain.
constexpr double kLeastEstimatedGain = 1.5;
/// By default, no tiles magnify rounding more than those of F(4x4, 3x3) with integer points.
constexpr double kPreferredErrorGrowth = 31;
/// Weights may grow by this factor by default, and by this one at all.
constexpr double kPreferredWeightGrowth = 4;
constexpr int64_t kMostWeightGrowth = 12;
constexpr int64_t kLongestFilter = 5;
/// A short sequence does little but read its weights, so from this many on, they grow less.
constexpr int64_t kManyWeights = int64_t{1} << 17;
constexpr double kGrowthOfManyWeights = 1.5;

WinogradConv atTypicalSize(WinogradConv conv) {
  conv.batch = conv.batch.capacity();
  for (WinogradAxis& axis : conv.axes) {
    if (axis.varyingOutputs) axis.outputs = axis.varyingOutputs->range().middle();
    axis.varyingOutputs.reset();
  }
  return conv;
}

class WinogradChooser {
 public:
  WinogradChooser(const Stage& stage, const WinogradConv& direct, const Target& target)
      : target_(target),
        channels_(stage.reduction.back()),
        filters_(stage.type.shape.back()),
        direct_(atTypicalSize(direct)) {
    if (count(direct.axes) == 1 && direct.axes[0].varyingOutputs &&
        weightsOf(direct_) * channels_ * filters_ >= kManyWeights)
      preferredGrowth_ = kGrowthOfManyWeights;
    std::vector<WinogradConv> all{direct_};
    for (int axis = 0; axis < count(direct_.axes); ++axis) all = withFormsOf(axis, all);
    std::ranges::copy_if(all, std::back_inserter(forms_),
                         [&](const WinogradConv& conv) { return isOffered(conv); });
    if (direct.batch.varies()) compromise_ = compromiseFor(direct.batch.range());
  }

  /// From the last axis to the first.
  std::vector<FilterForm> run(const ChooseNumber& choose) {
    for (int axis = count(direct_.axes) - 1; axis >= 0; --axis) {
      const bool isLast = axis + 1 == count(direct_.axes);
      narrow(choose, isLast ? "winograd" : fmt::format("winograd{}", axis), axis,
             &WinogradAxis::tile, isLast);
      narrow(choose, fmt::format("taps{}", axis), axis, &WinogradAxis::taps, false);
    }
    std::vector<FilterForm> forms;
    if (isDirect(forms_.front())) return forms;
    for (const WinogradAxis& axis : forms_.front().axes) forms.push_back({axis.tile, axis.taps});
    return forms;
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

  bool isOffered(const WinogradConv& conv) const {
    if (isDirect(conv)) return true;
    const bool fillsVectors = conv.groups == 1 || filters_ / conv.groups % target_.lanes == 0;
    const bool savesProducts =
        conv.tiles() * weightsOf(conv) < direct_.tiles() * weightsOf(direct_);
    return fillsVectors && filters_ > 1 && channels_ * conv.folds() > 1 && savesProducts &&
           errorGrowthOf(conv) <= kMostErrorGrowth &&
           weightsOf(conv) <= kMostWeightGrowth * weightsOf(direct_);
  }

  bool suitsDefault(const WinogradConv& conv) const {
    if (isDirect(conv)) return true;
    // A microcontroller has no room for larger weights.
    if (target_.isBareMetal) return false;
    if (isDense3x3(conv)) {
      const Shape result{conv.batch.constant(), conv.axes[0].outputs, conv.axes[1].outputs,
                         filters_};
      return isSquare(conv) && channels_ > 1 &&
             contains(winogradTilesFor(result), conv.axes[0].tile);
    }
    return !target_.isC() && errorGrowthOf(conv) <= kPreferredErrorGrowth &&
           static_cast<double>(weightsOf(conv)) <=
               preferredGrowth_ * static_cast<double>(weightsOf(direct_)) &&
           kLeastEstimatedGain * costOf(conv) <= costOf(direct_);
  }

  double costOf(const WinogradConv& conv) const { return estimateCost(conv, channels_, filters_); }

  WinogradConv bestFor(int64_t batch) const {
    std::vector<WinogradConv> forms = forms_;
    for (WinogradConv& conv : forms) conv.batch = std::max<int64_t>(batch, 1);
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
  void narrow(const ChooseNumber& choose, const std::string& what, int axis,
              int64_t WinogradAxis::* number, bool isForm) {
    const auto valueOf = [&](const WinogradConv& conv) { return conv.axes[axis].*number; };
    std::vector<int64_t> options;
    std::ranges::transform(forms_, std::back_inserter(options), valueOf);
    const WinogradConv preferred = compromise_ ? *compromise_ : bestFor(direct_.batch.constant());
    const int64_t value = choose(what, options, valueOf(preferred), isForm);
    std::erase_if(forms_, [&](const WinogradConv& conv) { return valueOf(conv) != value; });
  }

  const Target& target_;
  int64_t channels_;  ///< Of one group.
  int64_t filters_;
  WinogradConv direct_;
  double preferredGrowth_ = kPreferredWeightGrowth;
  std::vector<WinogradConv> forms_;  ///< Those that agree with the decisions so far.
  std::optional<WinogradConv> compromise_;
};

}  // namespace

std::vector<FilterForm> chooseWinogradForms(const Program& program, int id, const Target& target,
                                            const ChooseNumber& choose) {
  const std::optional<WinogradConv> direct = convolutionOf(program, id);
  return direct ? WinogradChooser(program[id], *direct, target).run(choose)
                : std::vector<FilterForm>();
}

}  // namespace hone
