#include "costmodel/store_profile.h"

#include <bit>
#include <cmath>

#include "compiler/loops/micro_kernel.h"
#include "costmodel/footprint.h"

namespace hone {
namespace {

// The estimate is for a generic core, which does one store a cycle, and these.
constexpr double kOperationsPerCycle = 2;
constexpr double kLoadsPerCycle = 2;
constexpr double kAddLatency = 4.5;

/// A core overlaps a reduction of up to this many trips with the next, which hides its latency.
constexpr double kOverlappedTrips = 4;
/// A lane that does not lie beside the others is moved alone: an access, and an insert or extract.
constexpr double kInstructionsPerScatteredLane = 2;
/// Lanes that lie at most this far apart take two loads and a shuffle.
constexpr int64_t kNearbyStride = 4;
constexpr double kInstructionsPerNearbyVector = 3;
/// A value that has no register is stored and loaded again.
constexpr double kAccessesPerSpill = 2;

// Cycles that add to those of the busiest unit.
constexpr double kCyclesPerLoad = 0.08;
constexpr double kCyclesPerDivision = 4;
constexpr double kCyclesPerCondition = 0.25;
constexpr double kCyclesPerIteration = 0.25;
constexpr double kCyclesPerLoopExit = 4;

/// Addresses this far apart fall into one set of the first-level cache.
constexpr int64_t kCacheWayBytes = 4096;

/// Whether all that `block` stores is partial results, as inside the loops of a reduction.
bool onlyAccumulates(const Block& block) {
  return std::ranges::all_of(block, [](const Stmt& stmt) {
    return stmt.kind == Stmt::Kind::Store ? stmt.combine.has_value() : onlyAccumulates(stmt.body);
  });
}

/// The share of its variables' values at which a bound holds; 1 where that is costly to count.
double shareThatHolds(const Bound& bound) {
  constexpr int64_t kWidestRange = 64;
  const Interval range = bound.index.range();
  if (!bound.index.isAffine() || range.highest - range.lowest >= kWidestRange) return 1;
  std::vector<double> shares{1};  // Of each value from the lowest on.
  for (const Index::Term& term : bound.index.terms()) {
    const int64_t step = std::abs(term.scale);
    std::vector<double> sums(shares.size() + step * (term.modulus - 1));
    for (int64_t at = 0; at < count(shares); ++at) {
      for (int64_t value = 0; value < term.modulus; ++value)
        sums[at + value * step] += shares[at] / static_cast<double>(term.modulus);
    }
    shares = std::move(sums);
  }
  double share = 0;
  for (int64_t at = 0; at < count(shares); ++at)
    share += range.lowest + at >= bound.begin && range.lowest + at < bound.end ? shares[at] : 0;
  return share;
}

class StoreProfiler {
 public:
  StoreProfiler(const Kernel& kernel, const Target& target, const Stmt& store,
                const std::vector<const Stmt*>& around)
      : kernel_(kernel), target_(target), store_(store) {
    profile_.tiles = 1;
    for (auto outer = around.rbegin(); outer != around.rend(); ++outer) {
      const Stmt& stmt = **outer;
      if (stmt.kind == Stmt::Kind::If) {
        for (const Bound& bound : stmt.bounds) {
          profile_.conditions += serial_.empty() && !isUnrolledOnly(bound.index, around) ? 1 : 0;
          profile_.tiles *= shareThatHolds(bound);
        }
      } else if (stmt.loop == LoopKind::Vector) {
        lane_ = stmt.var;
      } else if (stmt.loop == LoopKind::Unrolled && serial_.empty()) {
        unrolled_.push_back(stmt.var);
        copies_ *= static_cast<double>(stmt.var.extent);
      } else {
        if (reductionLoops_ == count(serial_) && !store.offset.uses(stmt.var.id) &&
            onlyAccumulates(stmt.body)) {
          ++reductionLoops_;
          profile_.reductionTrips *= static_cast<double>(stmt.var.extent);
        }
        serial_.push_back(stmt.var);
        profile_.tiles *= static_cast<double>(stmt.var.extent);
      }
    }
    vectors_ = static_cast<double>(ceilDiv(lane_.extent, target.lanes));
  }

  StoreProfile run() {
    profile_.laneUse = static_cast<double>(lane_.extent) / (vectors_ * target_.lanes);
    countOperations();
    countWrites();
    for (const ExprNode* read : loadsOf(store_.value)) countRead(read->tensor, read->indices[0]);
    estimateCycles();
    return profile_;
  }

 private:
  /// Whether unrolling makes it a constant.
  static bool isUnrolledOnly(const Index& index, const std::vector<const Stmt*>& around) {
    return std::ranges::all_of(around, [&](const Stmt* stmt) {
      return stmt->kind != Stmt::Kind::For || stmt->loop == LoopKind::Unrolled ||
             !index.uses(stmt->var.id);
    });
  }

  /// Whether the unrolled copies of a scattered store fill each other's gaps.
  bool isTransposed() const {
    const std::optional<int64_t> stride = store_.offset.stride(lane_.id);
    return stride != 0 && stride != 1 && !store_.combine && !unrolled_.empty() &&
           store_.offset.stride(unrolled_[0].id) == 1;
  }

  bool isInRegisters(int buffer, const Index& offset) const {
    return kernel_.buffers[buffer].storage == Buffer::Storage::Stack &&
           std::ranges::none_of(serial_, [&](Var var) { return offset.uses(var.id); });
  }

  /// The instructions of one access: a short vector takes several, a scattered one many.
  double accessCost(const Index& offset, bool isLoad) const {
    const auto stride = offset.stride(lane_.id);
    if (stride == 0) return 1;
    if (stride != 1) {
      const bool isNearby = isLoad && averageStride(offset, lane_) <= kNearbyStride;
      return isNearby ? kInstructionsPerNearbyVector * vectors_
                      : kInstructionsPerScatteredLane * static_cast<double>(lane_.extent);
    }
    const int64_t wholeVectors = lane_.extent / target_.lanes;
    return static_cast<double>(wholeVectors +
                               std::popcount(static_cast<uint64_t>(lane_.extent % target_.lanes)));
  }

  double innerStrideBytes(int buffer, const Index& offset) const {
    if (serial_.empty()) return 0;
    return static_cast<double>(averageStride(offset, serial_[0]) *
                               info(kernel_.buffers[buffer].dtype).bytes);
  }

  /// Tiles need no vector registers, and load a row's words at once.
  bool isInTiles() const {
    const MicroKernel* kernel = store_.value->microKernel;
    return kernel != nullptr && kernel->emission == MicroKernel::Emission::InTiles;
  }

  /// Whether the instruction that computes a term also adds it to the sum.
  bool addsForFree() const {
    if (store_.combine != ScalarOp::Add) return false;
    const ScalarOp term = store_.value->op;
    return isDot(term) || (term == ScalarOp::Mul && target_.hasFma());
  }

  void countOperations() {
    double instructions = 0;
    double operations = 0;
    double cases = 1;
    forEachNode(store_.value, [&](const ExprNode& node) {
      if (node.kind == ExprKind::Apply) {
        instructions += node.microKernel != nullptr
                            ? node.microKernel->slotsPerVector(target_.lanes)
                            : info(node.op).instructions;
        operations += 1;
      } else if (node.kind == ExprKind::Guard) {
        if (node.args[1]->kind == ExprKind::Literal) {
          profile_.conditions += 1;  // Padding, which is tested at run time.
        } else {
          cases += 1;  // One of several expressions, of which each element computes one.
        }
      }
    });
    const double combines = store_.combine ? 1 : 0;
    profile_.operations =
        (instructions / cases + (addsForFree() ? 0 : combines)) * copies_ * vectors_;
    profile_.flops = (operations / cases + combines) * copies_ * static_cast<double>(lane_.extent) *
                     profile_.tiles;
  }

  void countWrites() {
    const double places = distinctBlocks(store_.offset, unrolled_, 1);
    if (isTransposed()) {
      profile_.stores = static_cast<double>(lane_.extent) * std::ceil(places / target_.lanes);
      profile_.operations += places * std::log2(std::min<double>(places, target_.lanes));
    } else if (!isInRegisters(store_.buffer, store_.offset)) {
      profile_.stores = places * accessCost(store_.offset, false);
    }
    profile_.writeStrideBytes = innerStrideBytes(store_.buffer, store_.offset);
    noteConflicts(store_.buffer, store_.offset);
    if (!serial_.empty()) profile_.innerTrips = static_cast<double>(serial_[0].extent);
    if (!store_.combine) return;
    double tilePlaces = 1;
    for (const Var var : unrolled_)
      tilePlaces *= store_.offset.uses(var.id) ? static_cast<double>(var.extent) : 1;
    profile_.accumulators = tilePlaces * vectors_;
    profile_.reductionUnroll = copies_ / tilePlaces;
  }

  void noteConflicts(int buffer, const Index& offset) {
    for (const Var var : unrolled_) {
      const int64_t bytes = averageStride(offset, var) * info(kernel_.buffers[buffer].dtype).bytes;
      if (bytes > 0 && bytes % kCacheWayBytes == 0) {
        profile_.setConflicts = std::max(profile_.setConflicts, static_cast<double>(var.extent));
      }
    }
  }

  void countRead(int buffer, const Index& offset) {
    if (isInRegisters(buffer, offset)) return;
    double loads = distinctBlocks(offset, unrolled_, 1) * accessCost(offset, true);
    const auto stride = offset.stride(lane_.id);
    if (stride == 0 && isInTiles()) loads /= store_.value->microKernel->words;
    profile_.loads += loads;
    if (stride == 0) profile_.broadcasts += loads;
    if (stride != 0 && stride != 1) profile_.gathers += loads;
    if (!serial_.empty() && !offset.stride(serial_[0].id)) profile_.divisions += 1;
    profile_.innerStrideBytes =
        std::max(profile_.innerStrideBytes, innerStrideBytes(buffer, offset));
    fewestLoads_ = std::min(fewestLoads_, loads / profile_.reductionUnroll);
    noteConflicts(buffer, offset);

    std::vector<Var> vars = unrolled_;
    vars.push_back(lane_);
    vars.insert(vars.end(), serial_.begin(), serial_.begin() + reductionLoops_);
    const int64_t perLine = kCacheLineBytes / info(kernel_.buffers[buffer].dtype).bytes;
    const double bytes = kCacheLineBytes * distinctBlocks(offset, vars, perLine);
    profile_.reductionBytes += bytes;
    if (reductionLoops_ < count(serial_) && !offset.uses(serial_[reductionLoops_].id))
      profile_.reusedBytes += bytes;
  }

  /// The accumulators, the operands that stay beside them, and one that passes through.
  double liveVectors() const {
    if (isInTiles()) return 0;
    const bool holdsOperands = profile_.accumulators > 1 && profile_.loads > 0;
    const double operands = holdsOperands ? std::min(fewestLoads_, profile_.loads) + 1 : 1;
    return profile_.accumulators + operands;
  }

  /// The cycles of a tile on whichever limits it: arithmetic, loads, stores, or the additions that
  /// wait for each other.
  double bottleneckCycles() const {
    const StoreProfile& p = profile_;
    const double spilled = std::max(0.0, liveVectors() - target_.registers);
    const double spills = kAccessesPerSpill * spilled * p.reductionUnroll;
    const bool waitsForSums = store_.combine && p.reductionTrips > kOverlappedTrips && !isInTiles();
    const double latency = waitsForSums ? kAddLatency * p.reductionUnroll : 0;
    return std::max({p.operations / kOperationsPerCycle, (p.loads + spills) / kLoadsPerCycle,
                     p.stores + spills, latency});
  }

  void estimateCycles() {
    StoreProfile& p = profile_;
    p.registerPressure = liveVectors() / target_.registers;
    const bool emitsCode = p.operations + p.loads + p.stores > 0;
    const double loopCycles =
        emitsCode ? kCyclesPerIteration + kCyclesPerLoopExit / p.innerTrips : 0;
    p.cyclesPerTile = bottleneckCycles() + kCyclesPerLoad * p.loads +
                      kCyclesPerDivision * p.divisions +
                      kCyclesPerCondition * p.conditions * copies_ + loopCycles;
  }

  const Kernel& kernel_;
  const Target& target_;
  const Stmt& store_;
  Var lane_{-1, 1};
  std::vector<Var> unrolled_;
  std::vector<Var> serial_;        ///< Innermost first.
  int reductionLoops_ = 0;         ///< How many of the first serial loops only accumulate.
  double copies_ = 1;              ///< Of the store, after unrolling.
  double vectors_ = 1;             ///< The registers that one copy fills.
  double fewestLoads_ = HUGE_VAL;  ///< Of any operand, for one term.
  StoreProfile profile_;
};

}  // namespace

std::vector<StoreProfile> profileStores(const Kernel& kernel, const Block& phase,
                                        const Target& target) {
  std::vector<StoreProfile> profiles;
  std::vector<const Stmt*> around;
  const auto visit = [&](const auto& self, const Block& block) -> void {
    for (const Stmt& stmt : block) {
      if (stmt.kind == Stmt::Kind::Store)
        profiles.push_back(StoreProfiler(kernel, target, stmt, around).run());
      around.push_back(&stmt);
      self(self, stmt.body);
      around.pop_back();
    }
  };
  visit(visit, phase);
  return profiles;
}

}  // namespace hone
