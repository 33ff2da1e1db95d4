#include "costmodel/features.h"

#include <Eigen/Core>

#include "costmodel/footprint.h"
#include "costmodel/store_profile.h"

namespace hone {
namespace {

/// Cycles per byte that the core waits for, beyond what overlaps with its arithmetic.
constexpr double kSecondLevelCost = 1.0 / 200;
constexpr double kThirdLevelCost = 1.0 / 30;
constexpr double kMemoryCost = 1.0 / 10;
constexpr double kForkCycles = 2000;
constexpr double kJobCycles = 60;

constexpr int kStoreColumns = 18;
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

/// The hottest store, the mean of the reductions, and the mean of the other stores.
Eigen::Matrix<double, 3, kStoreColumns> summarizeStores(const std::vector<StoreProfile>& stores) {
  Eigen::Matrix<double, Eigen::Dynamic, kStoreColumns> rows(count(stores), kStoreColumns);
  Eigen::Matrix<double, 3, Eigen::Dynamic> weights = Eigen::Matrix3Xd::Zero(3, count(stores));
  const auto hottest = std::ranges::max_element(stores, {}, &StoreProfile::cycles);
  for (int i = 0; i < count(stores); ++i) {
    rows.row(i) = rowOf(stores[i]);
    weights(0, i) = &stores[i] == &*hottest ? 1 : 0;
    weights(stores[i].accumulators > 0 ? 1 : 2, i) = stores[i].cycles();
  }
  weights.array().colwise() /= weights.rowwise().sum().array().max(1e-9).eval();
  return weights.lazyProduct(rows);
}

/// How far ahead of its stream the first prefetch reaches, in elements; 0 without one.
double prefetchDistance(const Block& block) {
  for (const Stmt& stmt : block) {
    if (stmt.kind == Stmt::Kind::Prefetch)
      return static_cast<double>(std::abs(stmt.offset.constant()));
    if (const double distance = prefetchDistance(stmt.body); distance > 0) return distance;
  }
  return 0;
}

double bytesIn(const Kernel& kernel, Buffer::Storage storage) {
  int64_t bytes = 0;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.storage == storage) bytes += buffer.elements * info(buffer.dtype).bytes;
  }
  return static_cast<double>(bytes);
}

struct Totals {
  std::vector<StoreProfile> stores;
  double work = 1;     ///< Cycles of all threads together.
  double elapsed = 1;  ///< Cycles of the busiest.
  double reductionWork = 0;
  double flops = 0;
  double jobs = 0;
  double statements = 0;
  double prefetch = 0;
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
    totals.prefetch = std::max(totals.prefetch, prefetchDistance(phase));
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
  const double cycles = totals.elapsed +
                        share * (intoL1 * kSecondLevelCost + intoL2 * kThirdLevelCost) +
                        std::min(constants, intoL2) * kMemoryCost;

  Eigen::Array<double, 15, 1> whole;
  whole << totals.work, totals.reductionWork / totals.work, totals.flops / cycles,
      totals.elapsed / cycles, share * target.cores, totals.jobs / target.cores,
      count(kernel.phases), totals.statements, totals.prefetch, intoL1 / totals.work,
      intoL2 / totals.work, constants / totals.work,
      bytesIn(kernel, Buffer::Storage::Output) / totals.work,
      static_cast<double>(kernel.sharedBytes) / l2, static_cast<double>(kernel.privateBytes) / l2;
  Features features{std::vector<float>(whole.size() + Eigen::Index{3} * kStoreColumns), cycles,
                    totals.flops};
  Eigen::Map<Eigen::VectorXf>(features.values.data(), count(features.values))
      << whole.log1p().matrix().cast<float>(),
      summarizeStores(totals.stores).reshaped().cast<float>();
  return features;
}

}  // namespace hone
