#include "database/tvm_logs.h"

#include <numeric>

#include "compiler/support/tensor.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Thrown with a reason that many lines share, so that they can be counted.
struct Skip {
  const char* reason;
};

void skipUnless(bool condition, const char* reason) {
  if (!condition) throw Skip{reason};
}

constexpr const char* kNoProduct = "not a tiled convolution or matrix product";
constexpr const char* kWinograd = "a Winograd schedule";
constexpr const char* kDamaged = "a field is missing or out of range";

int64_t product(const Shape& factors) {
  int64_t result = 1;
  for (const int64_t factor : factors) {
    skipUnless(factor > 0 && factor <= kMaxElements / result, kDamaged);
    result *= factor;
  }
  return result;
}

/// TVM marks a failure by an error code, a huge cost, or both.
double meanSeconds(const Json& costs, int error) {
  constexpr double kFailedCost = 1e9;
  const auto seconds = costs.is_null() ? std::vector<double>() : costs.get<std::vector<double>>();
  const double sum = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  skipUnless(error == 0 && sum > 0 && sum < kFailedCost, "it failed in TVM");
  return sum / count(seconds);
}

/// A target is a string that starts with its kind, or an object that names it.
void requireCpu(const Json& target) {
  const std::string text = target.is_object() ? target.at("kind") : target;
  const std::string kind = text.substr(0, text.find(' '));
  skipUnless(kind == "llvm" || kind == "c" || text.find("\"llvm\"") != std::string::npos,
             "tuned for a GPU or an accelerator");
}

/// A loop of the SSRSRS tiling that Ansor and MetaSchedule share.
struct TiledAxis {
  int64_t extent = 1;
  Shape inner;  ///< Its factors but the outermost: three if it is spatial, one if it is reduced.

  int64_t tile() const { return inner.size() == 1 ? inner[0] : product({inner[1], inner[2]}); }
};

/// The positions of the channel axes among the spatial ones. The logs do not name the layout, but
/// windows and images are nearly always square.
std::vector<int> channelAxes(const Shape& spatial, const Shape& reduced) {
  const std::pair form(count(spatial), count(reduced));
  if (form == std::pair(2, 1) || form == std::pair(3, 1)) return {count(spatial) - 1};
  skipUnless(form != std::pair(4, 1), kWinograd);
  skipUnless((form.first == 4 || form.first == 5) && (form.second == 2 || form.second == 3),
             kNoProduct);
  if (form.first == 5) return {1, 4};
  if (form.second == 3 && (reduced[0] == reduced[1]) != (reduced[1] == reduced[2]))
    return {reduced[0] == reduced[1] ? 3 : 1};
  skipUnless(spatial[1] == spatial[2] || spatial[2] == spatial[3], "its layout is ambiguous");
  return {spatial[1] == spatial[2] ? 3 : 1};
}

void describeTiling(const std::vector<TiledAxis>& axes, TvmRecord& record) {
  std::vector<TiledAxis> spatial;
  Shape extents;
  Shape reduced;
  for (const TiledAxis& axis : axes) {
    skipUnless(axis.inner.size() == 1 || axis.inner.size() == 3, kNoProduct);
    if (axis.inner.size() == 3) {
      spatial.push_back(axis);
      extents.push_back(axis.extent);
    } else {
      reduced.push_back(axis.extent);
    }
  }
  const std::vector<int> channels = channelAxes(extents, reduced);
  for (int i = 0; i < count(spatial); ++i) {
    const auto side = contains(channels, i) ? &Product::columns : &Product::rows;
    record.problem.*side = product({record.problem.*side, spatial[i].extent});
    record.tile.*side = product({record.tile.*side, spatial[i].tile()});
  }
  record.problem.depth = product(reduced);
  const auto deepest = std::ranges::max_element(
      axes, {}, [](const TiledAxis& axis) { return axis.inner.size() == 1 ? axis.extent : 0; });
  record.tile.depth = product({deepest->tile()});
}

void readAnsor(const Json& line, TvmRecord& record) {
  requireCpu(line.at("i").at(0).at(1));
  record.seconds = meanSeconds(line.at("r").at(0), line.at("r").at(1));
  // The heavy stage is the one with the longest run of splits.
  std::vector<TiledAxis> longest;
  std::vector<TiledAxis> run;
  int stage = -1;
  for (const Json& step : line.at("i").at(1).at(1)) {
    skipUnless(step.at(0) != "AN" || step.at(3) != 11, "tensorized");
    if (step.at(0) != "SP" || step.at(1) != stage) run.clear();
    if (step.at(0) != "SP") continue;
    stage = step.at(1);
    run.push_back({step.at(3), step.at(4).get<Shape>()});
    const bool reduces = run.front().inner.size() == 3 && run.back().inner.size() == 1;
    if (reduces && run.size() > longest.size()) longest = run;
  }
  describeTiling(longest, record);
}

void readMetaSchedule(const Json& line, TvmRecord& record) {
  skipUnless(!line.at(0).is_string(), "a workload, whose records are in another file");
  const Json& body = line.at(1);
  requireCpu(body.at(2));
  record.seconds = meanSeconds(body.at(1), 0);
  std::map<int, const Json*> decisions;
  for (const Json& decision : body.at(0).at(1)) decisions[decision.at(0)] = &decision.at(1);
  std::vector<TiledAxis> axes;
  bool isTiling = false;
  int position = -1;
  for (const Json& instruction : body.at(0).at(0)) {
    ++position;
    const Json& name = instruction.at(0);
    const Json& attributes = instruction.at(2);
    skipUnless(name != "Blockize" && name != "Tensorize", "tensorized");
    if (name == "Annotate" && attributes.at(0) == "meta_schedule.tiling_structure")
      isTiling = axes.empty();
    if (name == "Reorder") isTiling = false;
    if (name != "SamplePerfectTile" || !isTiling) continue;
    skipUnless(decisions.contains(position), kDamaged);
    const auto factors = decisions[position]->get<Shape>();
    skipUnless(!factors.empty(), kDamaged);
    axes.push_back({product(factors), {factors.begin() + 1, factors.end()}});
  }
  describeTiling(axes, record);
}

/// The arguments and the knobs of an AutoTVM template.
class Template {
 public:
  Template(const Json& arguments, const Json& knobs) : arguments_(arguments), knobs_(knobs) {}

  Shape tensor(int position, int rank) const {
    const Json& argument = arguments_.at(position);
    skipUnless(argument.is_array() && argument.at(0) == "TENSOR", kNoProduct);
    auto shape = argument.at(1).get<Shape>();
    skipUnless(count(shape) == rank, kNoProduct);
    product(shape);
    return shape;
  }

  /// For height and width, from one number, two, or the four of a padding, which are summed.
  Shape pair(int position, int64_t scale, int64_t fallback) const {
    const Json& argument = arguments_.at(position);
    if (argument.is_string()) return {fallback, fallback};
    const Shape list = argument.is_array() ? argument.get<Shape>() : Shape{argument.get<int64_t>()};
    skipUnless(!list.empty() && std::ranges::min(list) >= 0 && std::ranges::max(list) <= INT16_MAX,
               kDamaged);
    if (list.size() == 4) return {list[0] + list[2], list[1] + list[3]};
    return {scale * list.front(), scale * list.back()};
  }

  bool hasArgument(std::string_view text) const { return contains(arguments_, Json(text)); }

  /// The innermost factor of the first of these knobs that is set, or 1.
  int64_t knob(const std::vector<std::string>& names) const {
    for (const Json& knob : knobs_) {
      if (!contains(names, knob.at(0).get<std::string>())) continue;
      const Json& value = knob.at(2);
      return product({value.is_array() ? value.at(value.size() - 1) : value});
    }
    return 1;
  }

 private:
  const Json& arguments_;
  const Json& knobs_;
};

/// Some templates take their layout as an argument, and the others have it in their `name`.
void describeConvolution(const Template& conv, const std::string& name, TvmRecord& record) {
  const auto is = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  skipUnless(!is("hwcn") && !conv.hasArgument("HWCN") && !is("without_transform"),
             "a layout other than NCHW or NHWC");
  const bool depthwise = is("depthwise");
  const bool isForCortexM = is("nhwc_dsp") || is("direct_simd");
  Shape data = conv.tensor(0, 4);
  Shape kernel = conv.tensor(1, 4);
  if (conv.hasArgument("NHWC") || is("nhwc") || isForCortexM) {
    data = {data[0], data[3], data[1], data[2]};
    // The weights are HWIO, but HWOI for a Cortex-M.
    kernel = isForCortexM ? Shape{kernel[2], kernel[3], kernel[0], kernel[1]}
                          : Shape{kernel[3], kernel[2], kernel[0], kernel[1]};
  }
  const Shape strides = conv.pair(2, 1, 1);
  const Shape padding = conv.pair(3, 2, 0);
  const Shape dilation = conv.pair(4, 1, 1);
  product(strides);
  const auto extent = [&](int axis) {
    return (data[2 + axis] + padding[axis] - dilation[axis] * (kernel[2 + axis] - 1) - 1) /
               strides[axis] +
           1;
  };
  record.problem = {product({data[0], extent(0), extent(1)}),
                    kernel[0] * (depthwise ? kernel[1] : 1),
                    kernel[2] * kernel[3] * (depthwise ? 1 : kernel[1])};
  record.tile = {product({conv.knob({"tile_oh", "tile_h"}), conv.knob({"tile_ow", "tile_w"})}),
                 conv.knob({"tile_oc", "tile_co", "tile_c"}), conv.knob({"tile_ic"})};
}

void readAutoTvm(const Json& line, TvmRecord& record) {
  const bool isOld = !line.contains("input");
  const Json& input = line.at(isOld ? "i" : "input");
  const Json& result = line.at(isOld ? "r" : "result");
  requireCpu(input.at(0));
  record.seconds = meanSeconds(result.at(0), result.at(1));
  const std::string name =
      lowerCase(input.at(1).get<std::string>() + " " + (isOld ? input.at(5).value("t", "") : ""));
  const auto is = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  const Template task(input.at(2), isOld ? input.at(5).at("e") : line.at("config").at("entity"));
  skipUnless(!is("winograd"), kWinograd);
  skipUnless(!is("blas") && !is("mkl") && !is("dnnl") && !is("nnpack"), "a library call");
  if (is("conv2d") && !is("transpose")) return describeConvolution(task, name, record);
  skipUnless(is("dense") || is("batch_matmul"),
             "a template other than conv2d, dense or batch_matmul");
  const int rank = is("dense") ? 2 : 3;
  const Shape data = task.tensor(0, rank);
  record.problem = {product(data) / data.back(), task.tensor(1, rank)[rank - 2], data.back()};
  record.tile = {task.knob({"tile_y"}), task.knob({"tile_x"}), task.knob({"tile_k"})};
}

}  // namespace

std::optional<TvmRecord> readTvmRecord(const Json& line) {
  const bool isShortened = line.contains("i") && line.contains("r") && line.at("i").is_array();
  TvmRecord record;
  try {
    if (isShortened && line.at("i").size() == 2) {
      record.tuner = "Ansor";
      readAnsor(line, record);
    } else if (isShortened || (line.contains("input") && line.contains("result"))) {
      record.tuner = "AutoTVM";
      readAutoTvm(line, record);
    } else if (line.is_array() && line.size() == 2 &&
               (line[0].is_string() ? line[1].is_string() : line[1].is_array())) {
      record.tuner = "MetaSchedule";
      readMetaSchedule(line, record);
    } else {
      return std::nullopt;
    }
  } catch (const Skip& skip) {
    record.skipped = skip.reason;
  } catch (const Json::exception&) {
    record.skipped = kDamaged;
  }
  return record;
}

}  // namespace hone
