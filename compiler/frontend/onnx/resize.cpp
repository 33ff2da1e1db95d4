#include <bit>
#include <ranges>

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/math.h"
#include "compiler/frontend/compose/resample.h"
#include "compiler/frontend/onnx/resampling.h"

namespace hone {
namespace {

/// A coordinate that float32 leaves this near a tie counts as one, as in ONNX Runtime.
constexpr double kTieWidth = 1e-6;
constexpr int64_t kLongestAxis = 1 << 24;

/// Scales and coordinates are float32, as in ONNX Runtime, which decides where ties fall.
struct AxisResize {
  int64_t axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  float scale = 1;
  float length = 0;  ///< The new extent before rounding.
  float roiStart = 0;
  float roiEnd = 1;
  std::optional<Dim> varyingTo;  ///< If either extent varies; `from` and `to` then mean nothing.
  bool hasScale = false;         ///< Otherwise a run takes it from the two extents.
  Value computedScale;           ///< In place of `scale`, if the model computes that.
};

class Resizer {
 public:
  explicit Resizer(OnnxNode& node) : node_(node), isOld_(node.opset < 11) {
    mode_ = node.choice("mode", {"nearest", "linear", "cubic"});
    if (isOld_) return;
    transform_ =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    cubic_ = node.real("cubic_coeff_a", -0.75F);
    excludesOutside_ = node.flag("exclude_outside");
    antialias_ = node.flag("antialias");
    extrapolation_ = node.real("extrapolation_value", 0);
  }

  Value run() {
    const DType dtype = node_[0].dtype();
    Value result = mode_ == "nearest" || isFloat(dtype) ? node_[0] : node_[0].cast(DType::Float32);
    Value outside;
    const std::vector<AxisResize> all = axes();
    for (const AxisResize& one : all) {
      if (one.varyingTo) {
        result = resizeAtRunTime(result, one, *one.varyingTo);
        continue;
      }
      if (one.scale == 1 && one.from == one.to && one.roiStart == 0 && one.roiEnd == 1) continue;
      result = resample(result, one.axis, one.to, [&](int64_t i) { return tapsOf(one, i); });
      if (transform_ != "tf_crop_and_resize") continue;
      Shape flags(one.to);
      for (int64_t i = 0; i < one.to; ++i)
        flags[i] =
            sourceOf(one, i) < 0 || sourceOf(one, i) > static_cast<float>(one.from - 1) ? 1 : 0;
      const Value here = node_.builder.integers(flags, DType::Bool).along(one.axis, result.rank());
      outside = outside ? maximum(outside, here) : here;
    }
    if (antialias_ && result.dtype() != dtype) result = result.op("round_away");
    return unlessSameShape(
        all, (outside ? select(outside, extrapolation_, result) : result).cast(dtype));
  }

 private:
  /// Scales too small to change any extent change nothing, as in ONNX Runtime and PyTorch.
  Value unlessSameShape(const std::vector<AxisResize>& all, const Value& result) const {
    Value x = node_[0];
    const auto shifts = [](const AxisResize& one) { return one.hasScale && one.scale != 1; };
    const auto differs = [&](const AxisResize& one) {
      return one.scale < 1 || one.scale >= 2 || isAtMost(x.dim(one.axis) + 1, result.dim(one.axis));
    };
    if (transform_ == "tf_crop_and_resize" || std::ranges::none_of(all, shifts) ||
        std::ranges::any_of(all, differs))
      return result;
    Builder& builder = node_.builder;
    Value isSame = builder.scalar(DType::Bool, 1);
    for (const AxisResize& one : all) {
      const Dim from = x.dim(one.axis);
      const Dim to = result.dim(one.axis);
      if (from == to) continue;
      isSame = minimum(isSame, equal(builder.extent(from), builder.extent(to)));
      x = x.gather(one.axis, minimum(builder.iota(to), builder.extent(from - 1)));
    }
    return select(isSame, x, result);
  }

  std::vector<double> listAt(int position) const {
    return node_.has(position) && node_[position].elements() > 0 ? node_.constant(position).reals()
                                                                 : std::vector<double>();
  }

  std::vector<AxisResize> axes() {
    const Value x = node_[0];
    const Shape axes = node_.attribute<Shape>("axes").value_or(axisRange(0, x.rank()));
    normalizeAxes(axes, x.rank());
    const Value given = node_.optional(isOld_ ? 1 : 2);
    const Values computed = given && !given.isKnown() ? numbersOf(given) : Values();
    std::vector<double> scales = computed.empty() ? listAt(isOld_ ? 1 : 2) : std::vector<double>();
    for (const Value& scale : computed)
      scales.push_back(scale.isKnown() ? scale.tensor().real(0) : NAN);
    if (const auto old = node_.attribute<std::vector<float>>("scales"))
      scales.assign(old->begin(), old->end());
    const Dims sizes = node_.has(3) && !node_[3].isEmpty() ? node_.formulas(3) : Dims();
    const std::vector<double> roi =
        transform_ == "tf_crop_and_resize" ? listAt(1) : std::vector<double>();
    require((sizes.empty() ? scales.size() : sizes.size()) == axes.size() &&
                (roi.empty() || roi.size() == 2 * axes.size()),
            "scales, sizes or roi do not fit {} axes", axes.size());
    const std::string policy =
        node_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (!sizes.empty()) {
      const auto varies = [&](int64_t axis) { return x.dim(axis).varies(); };
      require(policy == "stretch" || !(std::ranges::any_of(axes, varies) || sizes.varies()),
              "it can keep the aspect ratio only of fixed extents");
      scales.clear();
      for (size_t i = 0; i < axes.size(); ++i)
        scales.push_back(static_cast<double>(sizes[i].capacity()) /
                         static_cast<double>(std::max<int64_t>(x.dim(axes[i]).capacity(), 1)));
      if (policy != "stretch")
        scales.assign(axes.size(),
                      policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
    }
    std::vector<AxisResize> all;
    for (size_t i = 0; i < axes.size(); ++i) {
      AxisResize one{axes[i], x.dim(axes[i]).capacity(), 0, static_cast<float>(scales[i])};
      if (!roi.empty()) {
        one.roiStart = static_cast<float>(roi[i]);
        one.roiEnd = static_cast<float>(roi[axes.size() + i]);
      }
      one.hasScale = sizes.empty();
      if (one.hasScale && !computed.empty() && !computed[i].isKnown())
        one.computedScale = computed[i];
      all.push_back(withNewExtent(
          one, one.hasScale || policy != "stretch" ? std::nullopt : std::optional(sizes[i])));
    }
    // The last pass writes the most when upsampling, and along an outer axis it moves whole rows.
    std::ranges::reverse(all);
    return all;
  }

  /// `size` is the new extent, unless that follows from the scale.
  AxisResize withNewExtent(AxisResize one, const std::optional<Dim>& size) const {
    const Dim from = node_[0].dim(one.axis);
    if (one.computedScale) {
      one.varyingTo = extentOf(node_.builder.extent(from, DType::Float32) * one.computedScale);
    } else if (from.varies() || (size && size->varies())) {
      one.varyingTo = size ? *size : scaled(from, one.scale);
    } else {
      one.length =
          size ? static_cast<float>(size->constant()) : one.scale * static_cast<float>(one.from);
      requireWithinLimit(one.length);
      one.to = static_cast<int64_t>(one.length + (one.hasScale ? 0.0 : 0.5));
      // A kept aspect ratio gives a size, which the corners then align with.
      if (!one.hasScale) one.length = static_cast<float>(one.to);
    }
    return one;
  }

  /// A formula if a simple fraction gives what float32 does, and else a data-dependent extent.
  Dim scaled(const Dim& extent, float scale) const {
    constexpr int64_t kLargestDivisor = 4096;
    requireWithinLimit(scale);
    const auto [lowest, highest] = extent.range();
    const auto lengthOf = [&](int64_t from) {
      return static_cast<int64_t>(scale * static_cast<float>(from));
    };
    for (int64_t divisor = 1; divisor <= kLargestDivisor; ++divisor) {
      const int64_t factor =
          std::llround(static_cast<double>(scale) * static_cast<double>(divisor));
      if (static_cast<float>(factor) / static_cast<float>(divisor) != scale) continue;
      const auto agrees = [&](int64_t from) { return lengthOf(from) == from * factor / divisor; };
      const int64_t last = std::min(highest, kLongestAxis);
      if (std::has_single_bit(static_cast<uint64_t>(divisor)) ||
          std::ranges::all_of(std::views::iota(std::clamp<int64_t>(lowest, 0, last), last + 1),
                              agrees))
        return floorDiv(extent * factor, divisor);
      break;
    }
    return extentOf(node_.builder.extent(extent, DType::Float32) * scale, lengthOf(highest));
  }

  static void requireWithinLimit(float length) {
    require(length >= 0 && length <= kLongestAxis,
            "a new extent of {} is not within the limit of {}", length, kLongestAxis);
  }

  /// What sourceOf() gives, for all positions.
  Value sourcesAtRunTime(const Dim& from, const Dim& to, const AxisResize& one) const {
    Builder& builder = node_.builder;
    const Value x = builder.iota(to, DType::Float32);
    const Value before = builder.extent(from, DType::Float32);
    const Value after = builder.extent(to, DType::Float32);
    const Value scale = one.computedScale ? one.computedScale
                        : one.hasScale    ? x.like(one.scale)
                                          : after / before;
    if (transform_ == "asymmetric") return x / scale;
    if (transform_ == "tf_half_pixel_for_nn") return select(equal(scale, 1), x, (x + 0.5) / scale);
    const Value length = one.hasScale ? before * scale : after;
    if (transform_ == "align_corners") return x * (before - 1) / maximum(length - 1, 1);
    const Value centred = (x + 0.5) / scale - 0.5;
    if (transform_ == "half_pixel_symmetric") return centred + before / 2 * (1 - after / length);
    return transform_ == "pytorch_half_pixel" ? select(less(1, after), centred, 0.0) : centred;
  }

  Value resizeAtRunTime(const Value& x, const AxisResize& one, const Dim& to) const {
    const Dim from = x.dim(one.axis);
    if (from == to && (!one.hasScale || one.scale == 1) && one.roiStart == 0 && one.roiEnd == 1)
      return x;
    require(!antialias_ && !(mode_ == "cubic" && excludesOutside_) &&
                transform_ != "tf_crop_and_resize",
            "this kind of resizing needs fixed extents, and not {}; give that dimension one value",
            print(from.varies() ? from : to));
    const bool roundsDown = isOld_ ? one.scale >= 1 : rounding_ == "floor";
    const std::optional<Dim> factor = exactQuotient(to, from);
    if (mode_ == "nearest" && transform_ == "asymmetric" && roundsDown && !one.computedScale &&
        factor && !factor->varies())
      return x.stretch(one.axis, factor->constant());
    const Value source = sourcesAtRunTime(from, to, one);
    const auto at = [&](const Value& position) {
      return x.gather(one.axis,
                      clamp(position.cast(DType::Int64), 0.0, node_.builder.extent(from - 1)));
    };
    const Value lower = source.op("floor");
    if (mode_ != "nearest") {
      const Value past = (source - lower).cast(x.dtype()).along(one.axis, x.rank());
      if (mode_ == "linear") return at(lower) * (1 - past) + at(lower + 1) * past;
      return at(lower - 1) * outerCubic(past + 1, cubic_) + at(lower) * innerCubic(past, cubic_) +
             at(lower + 1) * innerCubic(1 - past, cubic_) +
             at(lower + 2) * outerCubic(2 - past, cubic_);
    }
    if (isOld_ && one.computedScale)
      return at(select(less(one.computedScale, 1), ceiling(source), lower));
    if (roundsDown) return at(lower);
    if (isOld_ || rounding_ == "ceil") return at(ceiling(source));
    // This difference is exact, where a sum with the width of a tie would round.
    const Value pastTie = source - lower - 0.5;
    const Value goesUp = rounding_ == "round_prefer_ceil" ? lessEqual(-kTieWidth, pastTie)
                                                          : less(kTieWidth, pastTie);
    return at(select(goesUp, lower + 1, lower));
  }

  float sourceOf(const AxisResize& one, int64_t position) const {
    const auto x = static_cast<float>(position);
    const auto last = static_cast<float>(one.from - 1);
    if (transform_ == "asymmetric") return x / one.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (x + 0.5F) / one.scale;
    if (transform_ == "align_corners") return one.to == 1 ? 0 : x * last / (one.length - 1);
    if (transform_ == "tf_crop_and_resize") {
      if (one.to == 1) return 0.5F * (one.roiStart + one.roiEnd) * last;
      return one.roiStart * last + x * (one.roiEnd - one.roiStart) * last / (one.length - 1);
    }
    if (transform_ == "pytorch_half_pixel" && one.to == 1) return 0;
    const float offset = transform_ == "half_pixel_symmetric"
                             ? (last + 1) / 2 * (1 - static_cast<float>(one.to) / one.length)
                             : 0;
    return offset + (x + 0.5F) / one.scale - 0.5F;
  }

  double nearest(const AxisResize& one, double source) const {
    if (isOld_ ? one.scale < 1 : rounding_ == "ceil") return std::ceil(source);
    if (isOld_ || rounding_ == "floor") return std::floor(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5 + kTieWidth)
                                            : std::ceil(source - 0.5 - kTieWidth);
  }

  double weightAt(double distance) const {
    if (mode_ == "linear") return std::max(1 - distance, 0.0);
    if (distance <= 1) return innerCubic(distance, cubic_);
    return distance < 2 ? outerCubic(distance, cubic_) : 0;
  }

  std::vector<Tap> tapsOf(const AxisResize& one, int64_t position) const {
    const double source = sourceOf(one, position);
    require(std::abs(source) < static_cast<double>(kMaxElements),
            "the roi or the scale is out of range");
    if (mode_ == "nearest") return {{static_cast<int64_t>(nearest(one, source))}};
    const double density = antialias_ ? std::min(one.scale, 1.0F) : 1;
    const double reach = std::ceil((mode_ == "linear" ? 1 : 2) / density);
    require(reach <= 1 << 20, "the filter is wider than the limit of {} elements", 1 << 21);
    std::vector<Tap> taps(2 * static_cast<size_t>(reach));
    auto at = static_cast<int64_t>(std::floor(source) - reach);
    double total = 0;
    for (Tap& tap : taps) {
      ++at;
      const bool dropped = excludesOutside_ && (at < 0 || at >= one.from);
      tap = {at, dropped ? 0 : weightAt(std::abs(static_cast<double>(at) - source) * density)};
      total += tap.weight;
    }
    for (Tap& tap : taps) tap.weight /= total;
    return taps;
  }

  OnnxNode& node_;
  bool isOld_;
  std::string mode_;
  std::string transform_ = "asymmetric";
  std::string rounding_;
  double cubic_ = -0.75;
  bool excludesOutside_ = false;
  bool antialias_ = false;
  float extrapolation_ = 0;
};

}  // namespace

OnnxConverters onnxResamplingConverters() {
  const auto resize = [](OnnxNode& node) { return Resizer(node).run(); };
  const auto upsample = [](OnnxNode& node) {
    node.opset = std::min<int64_t>(node.opset, 10);
    return Resizer(node).run();
  };
  return {{"GridSample", convertGridSample}, {"Resize", resize}, {"Upsample", upsample}};
}

}  // namespace hone
