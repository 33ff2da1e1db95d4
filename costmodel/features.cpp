#include "costmodel/features.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Core>
#include <charconv>

#include "compiler/support/text.h"
#include "costmodel/footprint.h"
#include "costmodel/store_profile.h"

namespace hone {
namespace {

/// Cycles per byte that the core waits for, beyond what overlaps with its arithmetic.
constexpr double kCyclesPerL2Byte = 1.0 / 200;
constexpr double kCyclesPerL3Byte = 1.0 / 30;
constexpr double kCyclesPerMemoryByte = 1.0 / 10;

/// Waking the threads for a phase and joining them, and taking one job.
constexpr double kForkCycles = 2000;
constexpr double kJobCycles = 60;

/// Rises whenever a feature or the estimate changes its meaning.
constexpr int kFeatureVersion = 2;
constexpr int kKernelColumns = 15;
constexpr int kStoreColumns = 18;

/// The rows into which a kernel's stores are summarized.
enum StoreSummary : uint8_t { kHottestStore, kMeanReduction, kMeanOtherStore, kStoreSummaries };

constexpr int kFeatureCount = kKernelColumns + kStoreSummaries * kStoreColumns;
using StoreRow = Eigen::Matrix<double, 1, kStoreColumns>;

StoreRow rowOf(const StoreProfile& store) {
  const double operations = std::max(store.operations, 1.0);
  StoreRow row;
  row << store.cyclesPerTile / operations, store.loads / operations, store.stores / operations,
      store.broadcasts / store.reductionUnroll, store.gathers / operations, store.accumulators,
      store.registerPressure, store.laneUse, store.reductionUnroll, store.conditions,
      store.divisions, store.innerTrips, store.reductionTrips, store.innerStrideBytes,
      store.reductionBytes, store.reusedBytes, store.writeStrideBytes, store.setConflicts;
  return row.array().log1p();
}

Eigen::Matrix<double, kStoreSummaries, kStoreColumns> summarizeStores(
    const std::vector<StoreProfile>& stores) {
  Eigen::Matrix<double, Eigen::Dynamic, kStoreColumns> rows(count(stores), kStoreColumns);
  Eigen::Matrix<double, kStoreSummaries, Eigen::Dynamic> weights =
      Eigen::MatrixXd::Zero(kStoreSummaries, count(stores));
  const auto hottest = std::ranges::max_element(stores, {}, &StoreProfile::cycles);
  for (int i = 0; i < count(stores); ++i) {
    rows.row(i) = rowOf(stores[i]);
    weights(kHottestStore, i) = &stores[i] == &*hottest ? 1 : 0;
    weights(stores[i].accumulators > 0 ? kMeanReduction : kMeanOtherStore, i) = stores[i].cycles();
  }
  weights.array().colwise() /= weights.rowwise().sum().array().max(1e-9).eval();
  return weights.lazyProduct(rows);
}

/// The prefetches that a run of `block` issues.
double prefetchCount(const Block& block) {
  double total = 0;
  for (const Stmt& stmt : block) {
    total += stmt.kind == Stmt::Kind::Prefetch
                 ? 1
                 : static_cast<double>(stmt.var.extent) * prefetchCount(stmt.body);
  }
  return total;
}

double bytesIn(const Kernel& kernel, Buffer::Storage storage) {
  int64_t bytes = 0;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.storage == storage) bytes += buffer.elements * info(buffer.dtype).bytes;
  }
  return static_cast<double>(bytes);
}

Demand demandOf(const Kernel& kernel, const Target& target, double flops) {
  using enum Buffer::Storage;
  const std::vector<double> touched = touchedBytes(kernel);
  Demand demand{flops, 0, -static_cast<double>(target.l2Bytes * target.cores)};
  for (int id = 0; id < count(touched); ++id) {
    const Buffer::Storage storage = kernel.buffers[id].storage;
    demand.memoryBytes += storage == Constant ? touched[id] : 0;
    demand.cacheBytes += storage == Input || storage == Output ? touched[id] : 0;
  }
  demand.cacheBytes = std::max(demand.cacheBytes, 0.0);
  return demand;
}

struct Totals {
  std::vector<StoreProfile> stores;
  double work = 1;     ///< Cycles of all threads together.
  double elapsed = 1;  ///< Cycles of the busiest.
  double reductionWork = 0;
  double flops = 0;
  double jobs = 0;
  double statements = 0;
  double prefetches = 0;
};

Totals addUpPhases(const Kernel& kernel, const Target& target) {
  Totals totals;
  for (const Block& phase : kernel.phases) {
    const int64_t jobs = jobCount(phase);
    double work = kJobCycles * static_cast<double>(jobs);
    for (const StoreProfile& store : profileStores(kernel, phase, target)) {
      totals.stores.push_back(store);
      work += store.cycles();
      totals.reductionWork += store.accumulators > 0 ? store.cycles() : 0;
      totals.flops += store.flops;
    }
    totals.work += work;
    totals.elapsed +=
        work * static_cast<double>(ceilDiv(jobs, target.cores)) / static_cast<double>(jobs);
    totals.elapsed += jobs > 1 && target.cores > 1 ? kForkCycles : 0;
    totals.jobs = static_cast<double>(jobs);
    totals.statements += static_cast<double>(unrolledSize(phase));
    totals.prefetches += prefetchCount(phase);
  }
  return totals;
}

}  // namespace

Features extractFeatures(const Kernel& kernel, const Target& target) {
  const Totals totals = addUpPhases(kernel, target);
  const auto l1 = static_cast<double>(target.l1Bytes);
  const auto l2 = static_cast<double>(target.l2Bytes);
  const auto [intoL1, intoL2] = cacheTraffic(kernel, {l1, l2});
  const double constants = bytesIn(kernel, Buffer::Storage::Constant);
  const double share = totals.elapsed / totals.work;
  // Each thread waits for its own share of the cache traffic, but all share the path to memory.
  const double cacheCycles = share * (intoL1 * kCyclesPerL2Byte + intoL2 * kCyclesPerL3Byte);
  const double memoryCycles = std::min(constants, intoL2) * kCyclesPerMemoryByte;
  const double cycles = totals.elapsed + cacheCycles + memoryCycles;

  Eigen::Array<double, kKernelColumns, 1> whole;
  whole << totals.work, totals.reductionWork / totals.work, totals.flops / cycles,
      totals.elapsed / cycles, share * target.cores, totals.jobs / target.cores,
      count(kernel.phases), totals.statements, totals.prefetches / totals.work,
      intoL1 / totals.work, intoL2 / totals.work, constants / totals.work,
      bytesIn(kernel, Buffer::Storage::Output) / totals.work,
      static_cast<double>(kernel.sharedBytes) / l2, static_cast<double>(kernel.privateBytes) / l2;
  Features features{std::vector<float>(kFeatureCount), cycles,
                    demandOf(kernel, target, totals.flops)};
  Eigen::Map<Eigen::VectorXf>(features.values.data(), count(features.values))
      << whole.log1p().matrix().cast<float>(),
      summarizeStores(totals.stores).reshaped().cast<float>();
  return features;
}

std::string print(const Features& features) {
  return fmt::format("{} {:.6g} {:.4g}", kFeatureVersion, features.estimatedCycles,
                     fmt::join(features.values, " "));
}

std::optional<Features> parseFeatures(const std::string& text) {
  std::vector<float> numbers;
  for (const std::string& word : split(text, " ")) {
    float number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || *end != '\0' || !std::isfinite(number)) return std::nullopt;
    numbers.push_back(number);
  }
  if (count(numbers) != 2 + kFeatureCount || numbers[0] != kFeatureVersion || numbers[1] < 1)
    return std::nullopt;
  return Features{{numbers.begin() + 2, numbers.end()}, numbers[1]};
}

}  // namespace hone
