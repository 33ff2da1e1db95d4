#include "tuner/recipe/offered_options.h"

#include "compiler/loops/micro_kernel.h"
#include "compiler/ops/op.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/passes/decisions.h"
#include "compiler/passes/weight_blocks.h"
#include "extract/tasks.h"
#include "tuner/job/memory_limit.h"

namespace hone {
namespace {

/// With more rows, a product waits for its arithmetic, which blocks make no faster than int8.
constexpr int64_t kMostRowsForBlocks = 16;
/// Unless such products hold this share of a model's weights, their blocks do not repay the search.
constexpr double kLeastShareForBlocks = 0.25;
/// Fewer bytes stay in a core's caches as int8.
constexpr double kLeastBytesForBlocks = 2 << 20;

/// To build and time all options in blocks takes about a minute, so a shorter job than this has
/// few.
constexpr double kSecondsForAllBlocks = 140;
constexpr std::array<std::string_view, 3> kFewBlocks{"w8-int16", "w6-int8", "w4-int8"};

bool hasBlocks(const ArithmeticOption& option) { return option.weightBits > 0; }
bool narrowsCache(const ArithmeticOption& option) { return option.cacheType != DType::Float32; }

bool waitsForWeights(const Layer& layer, const Point& run) {
  return layer.weights.defined() &&
         roundableProductOf(*layer.options[0].function)->type.dim(0).at(run) <= kMostRowsForBlocks;
}

bool areBlocksWorthwhile(const Graph& fused, const std::vector<Layer>& layers, const Point& run,
                         double leastBytes) {
  double all = 0;
  for (const Node& node : fused.nodes()) {
    if (node.kind != Node::Kind::Call) continue;
    for (const Tensor& operand : operandsOf(*node.function, constantsOf(fused, node)))
      all += operand.defined() ? static_cast<double>(operand.type().bytes()) : 0;
  }
  double waiting = 0;
  for (const Layer& layer : layers)
    waiting += waitsForWeights(layer, run) ? static_cast<double>(layer.weights.type().bytes()) : 0;
  return waiting >= std::max(kLeastShareForBlocks * all, leastBytes);
}

/// Blocks of 8 bits are as small as int8, and err far less. Only a tight bound of the relative
/// error still has a use for int16.
bool isOutdoneInSteps(const ArithmeticOption& option, const ErrorBudget& budget) {
  return option.name != kExactArithmetic && (budget.isDivergence || option.name != "int16");
}

/// How many times as fast as float32 the target's best instruction for a format is. Without one,
/// the operands must be widened first.
double gainOf(NarrowFormat format, const Target& target) {
  const ScalarOp widening = format == NarrowFormat::Bfloat16  ? ScalarOp::FromBfloat
                            : format == NarrowFormat::Float16 ? ScalarOp::FromHalf
                                                              : ScalarOp::Cast;
  double gain = 0;
  for (const MicroKernel* kernel : microKernelsOf(target)) {
    if (kernel->widening() == widening &&
        (format != NarrowFormat::Int16 || kernel->dot == ScalarOp::DotPairs))
      gain = std::max(gain, kernel->termsPerWord() / kernel->slotsPerVector(target.lanes));
  }
  return gain;
}

/// `waits` says that the layer waits for memory, where fewer bytes pay without any instruction.
bool canPay(const ArithmeticOption& option, const Target& target, bool waits) {
  if (!option.format) return true;
  const double gain = gainOf(*option.format, target);
  if (option.terms > 1) {
    // Int16 errs as little.
    return gain / static_cast<double>(option.terms) >
           std::max(gainOf(NarrowFormat::Int16, target), 1.0);
  }
  if (option.isUnpacked) {
    return gain > 1 && std::ranges::any_of(microKernelsOf(target), [](const MicroKernel* kernel) {
             return kernel->rows > 1;
           });
  }
  if (option.isForScores) return target.isC() || gainOf(NarrowFormat::Int16, target) > 1;
  // A C compiler finds the instructions for integers by itself.
  const bool isOfIntegers =
      option.format == NarrowFormat::Int8 || option.format == NarrowFormat::Int16;
  return gain > 1 || (isOfIntegers && (waits || target.isC()));
}

/// Rows in int16 meet weights in blocks as two bytes.
bool multipliesBlocks(const Layer& layer) {
  return std::ranges::count(layer.options[0].function->nodes(), "block_matmul", &Node::op) > 0;
}

/// Leaves options of 24 bits a weight together, since all are loaded at once beside the floats.
void keepFewOptions(Layer& layer, const ErrorBudget& budget) {
  constexpr double kLooseBound = 0.2;
  const int64_t sparedBits = budget.bound < kLooseBound ? 3 : 6;
  const bool takesBlocks = std::ranges::count(layer.options, 4, &ArithmeticOption::weightBits) > 0;
  const bool mixes = std::ranges::count(layer.options, "int8-mixed", &ArithmeticOption::name) > 0;
  std::erase_if(layer.options, [&](const ArithmeticOption& option) {
    if (hasBlocks(option)) return option.weightBits == sparedBits;
    if (takesBlocks) return !option.name.starts_with(kExactArithmetic);
    return option.format == NarrowFormat::Bfloat16 || option.terms > 1 ||
           (mixes && option.name == "int8");
  });
}

}  // namespace

std::vector<Layer> layersToChoose(const PreparedModel& fused, const std::vector<Sample>& samples,
                                  const Point& typicalRun, const ErrorBudget& budget,
                                  double jobSeconds) {
  std::vector<Layer> layers = layersOf(fused.module.graph);
  const std::map<NodeId, std::string_view> deciding = decidingCalls(fused.module);
  const bool hasSteps = std::ranges::any_of(samples, [](const Sample& sample) {
    return std::ranges::any_of(sample, &SampleRun::isStep);
  });
  const bool takesBlocks =
      areBlocksWorthwhile(fused.module.graph, layers, typicalRun,
                          hasSteps || budget.isDivergence ? 0 : kLeastBytesForBlocks);
  const bool isLarge = isLargeModel(fused.module.graph);
  const auto decides = [&](NodeId call) { return deciding.contains(call); };
  for (Layer& layer : layers) {
    if (decides(layer.call)) layer.options.resize(1);
    const bool waits = waitsForWeights(layer, typicalRun) || multipliesBlocks(layer);
    std::erase_if(layer.options, [&](const ArithmeticOption& option) {
      return !canPay(option, fused.target, waits || hasBlocks(option));
    });
    const bool mayRound = std::ranges::none_of(layer.lookups, decides);
    const bool isWaiting = mayRound && takesBlocks && waitsForWeights(layer, typicalRun);
    const bool waitsForCache = hasSteps && std::ranges::any_of(layer.options, narrowsCache);
    std::erase_if(layer.options, [&](const ArithmeticOption& option) {
      // The others would round all of the cache in each step.
      if (waitsForCache) return !narrowsCache(option) && option.name != kExactArithmetic;
      if (isWaiting && hasBlocks(option))
        return jobSeconds < kSecondsForAllBlocks && !contains(kFewBlocks, option.name);
      if (isWaiting) return hasSteps && isOutdoneInSteps(option, budget);
      // A tied table has no other int8.
      const bool standsForInt8 =
          mayRound && !layer.lookups.empty() && option.weightBits == kRoundedBits[0];
      return hasBlocks(option) && !standsForInt8;
    });
    if (isLarge) keepFewOptions(layer, budget);
  }
  return layers;
}

std::vector<PlanLayer> unmeasuredLayers(const PreparedModel& fused,
                                        const std::vector<Layer>& layers) {
  std::map<NodeId, std::string_view> deciding = decidingCalls(fused.module);
  std::vector<PlanLayer> planned;
  for (const Layer& layer : layers) {
    planned.push_back({layer.site, workloadOf(*bucketsOf(layer.options[0].function)[0]).name,
                       std::string(deciding[layer.call])});
    for (const ArithmeticOption& option : layer.options)
      planned.back().options.push_back({option.name});
  }
  return planned;
}

bool offersBlocks(const std::vector<Layer>& layers) {
  return std::ranges::any_of(
      layers, [](const Layer& layer) { return std::ranges::any_of(layer.options, hasBlocks); });
}

}  // namespace hone
