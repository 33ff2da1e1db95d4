#include "tuner/job/usage.h"

#include "compiler/ops/shape_buckets.h"

namespace hone {
namespace {

/// The attention that a bucket gets even if no sample takes it, beside that of the typical one.
constexpr double kShareWithSamples = 0.02;
constexpr double kShareWithoutSamples = 0.5;
/// A small bucket takes longer than its size suggests, since it reads all weights too.
constexpr double kMostCallsPerRun = 4;

double sizeOf(const Dims& shape, const Point& run) {
  double size = 1;
  for (const Dim& extent : shape) size *= static_cast<double>(std::max<int64_t>(extent.at(run), 1));
  return size;
}

/// The largest tensor that varies, which is about proportional to the work of a run.
double sizeOf(const Graph& function, const Point& run) {
  double size = 1;
  for (const Node& node : function.nodes()) size = std::max(size, sizeOf(node.type.varying, run));
  return size;
}

}  // namespace

Point typicalRun(const IrModule& module, std::vector<Point> samples) {
  Dims all;
  Point middle;
  for (const auto& [name, symbol, isDataDependent] : module.ranges.dimensions) {
    all.emplace_back(symbol);
    middle.push_back(symbol.range.middle());
  }
  if (samples.empty()) return middle;
  std::ranges::stable_sort(samples, {}, [&](const Point& run) { return sizeOf(all, run); });
  return samples[samples.size() / 2];
}

std::map<std::string, double> weighBuckets(std::vector<Task>& tasks, const Point& typical,
                                           const std::vector<Point>& samples) {
  std::map<std::string, double> weights;
  for (Task& task : tasks) {
    if (task.function->point.empty() || task.weight == 0) continue;
    const std::vector<FunctionRef> buckets = bucketsOf(task.function);
    const auto serves = [&](const Point& run) {
      return buckets[nearestBucket(buckets, run)]->point == task.function->point;
    };
    const double own = sizeOf(*task.function, task.function->point);
    double work = std::min(sizeOf(*task.function, typical), kMostCallsPerRun * own) *
                  (samples.empty() ? kShareWithoutSamples : kShareWithSamples);
    for (const Point& run : samples.empty() ? std::vector<Point>{typical} : samples) {
      if (serves(run)) work += sizeOf(*task.function, run) / std::max(count(samples), 1);
    }
    weights[task.workload.key] = task.weight * work / own;
    if (!serves(typical)) task.weight = 0;
  }
  return weights;
}

}  // namespace hone
