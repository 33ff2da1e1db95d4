#include "compiler/schedule/lower.h"

#include <map>

#include "compiler/schedule/long_sums.h"
#include "compiler/schedule/loop_builder.h"
#include "compiler/schedule/nesting.h"
#include "compiler/schedule/open_tails.h"
#include "compiler/schedule/prefetch.h"
#include "compiler/schedule/stored_constants.h"

namespace hone {
namespace {

using Storage = Buffer::Storage;

constexpr int64_t kLargestStackBuffer = 2560;
constexpr int64_t kMostStackBytes = int64_t{512} * 1024;
constexpr int64_t kMostStatements = 8192;

/// Takes off `term` the bounds outside of which it adds nothing, so that they can skip whole loops.
Bounds takeBounds(Expr& term, ScalarOp reducer, int lane) {
  const Expr identity = identityOf(reducer, term->type);
  const auto take = [&](Expr& expr) {
    Bounds uniform;
    if (expr->kind != ExprKind::Guard || !sameLiteral(expr->args[1], identity)) return uniform;
    Bounds perLane;
    for (const Bound& bound : expr->bounds)
      (bound.index.uses(lane) ? perLane : uniform).push_back(bound);
    expr = guard(perLane, expr->args[0], identity);
    return uniform;
  };
  if (reducer != ScalarOp::Add || term->kind != ExprKind::Apply || term->op != ScalarOp::Mul) {
    return take(term);
  }
  Expr factor = term->args[0];
  Bounds bounds = take(factor);
  if (!bounds.empty()) term = factor * term->args[1];
  return bounds;
}

/// The core overlaps short sums with those of the next tile, however few rows each has.
bool hasLongSums(const Stage& stage) {
  constexpr int64_t kLongestShortSum = 8;
  return elementCount(stage.reduction) > kLongestShortSum;
}

class Lowering {
 public:
  explicit Lowering(Schedule& schedule)
      : program_(schedule.program),
        nests_(schedule.nests),
        nesting_(schedule),
        tails_(schedule, nesting_),
        loopBuilder_(program_),
        allocations_(nests_.size()) {
    for (int id = 0; id < program_.size(); ++id)
      regions_.push_back(wholeRegion(program_[id].type.dims()));
    hasOpenVectors_ = std::ranges::any_of(nesting_.running(), [&](int id) {
      const std::vector<Loop>& loops = nests_[id].loops;
      return !loops.empty() && loops.back().kind == LoopKind::Vector &&
             program_[id].dim(loops.back().axis).varies();
    });
  }

  Kernel run() && {
    kernel_.arguments = nesting_.arguments();
    kernel_.arguments.push_back(program_.output());
    for (int position = 0; position < count(kernel_.arguments); ++position) {
      const int id = kernel_.arguments[position];
      const bool isInput = program_[id].source == Stage::Source::Input;
      allocate(id, id == program_.output() ? Storage::Output
                   : isInput               ? Storage::Input
                                           : Storage::Constant);
      kernel_.buffers.back().location = position;
    }
    int64_t statements = 0;
    for (const int id : nesting_.running()) {
      if (!nests_[id].site.isRoot()) continue;
      if (id != program_.output()) allocate(id, Storage::Shared);
      const Block& phase = kernel_.phases.emplace_back(lowerStage(id));
      require(jobCount(phase) <= INT32_MAX, "a parallel loop has too many jobs");
      requireFew(statements += unrolledSize(phase));
    }
    kernel_.extents = program_.extents();
    return std::move(kernel_);
  }

 private:
  /// The open tail of a loop that encloses the statements being built.
  struct Tail {
    std::vector<int> tiled;  ///< The stages that need its pieces.
    const LoopBuilder::Pieces* pieces = nullptr;
  };

  /// One stage on its way down its loops.
  struct Walk {
    int id;
    const Stage& stage;
    const std::vector<Loop>& loops;
    Region ranges;
    int firstReduction = 0;
    int lastRolled = -1;   ///< The innermost reduction loop that stays a loop.
    int accumulation = 0;  ///< From this loop on, the partial results fit in registers.
    Region pass;           ///< The ranges on entering that loop.
    std::vector<Tail> tails;
  };

  static void requireFew(int64_t statements) {
    require(statements <= kMostStatements, "the kernel exceeds {} statements", kMostStatements);
  }

  /// A piece of an axis keeps its full size, so that its stride is a constant.
  static Dims sizesOf(const Region& region) {
    Dims sizes;
    for (const Range& range : region)
      sizes.push_back(range.isWholeOpenAxis() ? range.end.value_or(0) : range.extent);
    return sizes;
  }

  /// A tile must have its extents before its totals are set up, so the last plain loop of an axis
  /// settles them.
  Rest restOf(const Walk& walk, int position) const {
    const int axis = walk.loops[position].axis;
    if (hasPlainLoop(std::span(walk.loops).subspan(position + 1), axis)) return Rest::Open;
    if (walk.loops.back().axis == axis && walk.loops.back().kind == LoopKind::Vector)
      return looksUpAlong(walk.stage.body, axis) && !walk.stage.reduces() ? Rest::Singly
                                                                          : Rest::InHalves;
    if (axis >= walk.stage.rank() || walk.loops[position].kind == LoopKind::Unrolled)
      return Rest::Singly;
    // The versions of a tile's two sides would multiply, and more so within another tail.
    if (hasOpenVectors_) return walk.ranges[axis].stop ? Rest::Singly : Rest::InHalves;
    return walk.stage.reduces() && !hasLongSums(walk.stage) ? Rest::InHalves : Rest::Exactly;
  }

  TailStrategy strategyOf(const Walk& walk, int position) const {
    const Loop& innermost = walk.loops.back();
    TailStrategy strategy{restOf(walk, position)};
    if (!nests_[walk.id].masksTail || innermost.kind != LoopKind::Vector ||
        innermost.axis != walk.loops[position].axis)
      return strategy;
    strategy.maskedLanes = walk.stage.extent(innermost.axis);
    for (const Loop& loop : walk.loops) {
      if (loop.axis == innermost.axis && loop.step > 1) strategy.maskedLanes = loop.step;
    }
    return strategy;
  }

  Allocation makeBuffer(int id, Region region, Layout layout, Storage storage) {
    Allocation allocation{count(kernel_.buffers), std::move(region), layout};
    if (program_[id].type.varies()) allocation.follow(sizesOf(allocation.region), program_);
    Buffer buffer{fmt::format("{}#{}", program_[id].name, allocation.buffer),
                  program_[id].type.dtype, elementCount(layout.physicalShape(allocation.shape())),
                  storage};
    const int64_t bytes = roundUp(buffer.elements * info(buffer.dtype).bytes, kCacheLineBytes);
    if (storage == Storage::Private && bytes <= kLargestStackBuffer)
      buffer.storage = Storage::Stack;
    if (buffer.storage == Storage::Shared) {
      buffer.location = std::exchange(kernel_.sharedBytes, kernel_.sharedBytes + bytes);
    } else if (buffer.storage == Storage::Private) {
      buffer.location = std::exchange(privateTop_, privateTop_ + bytes);
      kernel_.privateBytes = std::max(kernel_.privateBytes, privateTop_);
    } else if (buffer.storage == Storage::Stack) {
      stackBytes_ += bytes;
      require(stackBytes_ <= kMostStackBytes, "the kernel needs too much stack");
    }
    kernel_.buffers.push_back(std::move(buffer));
    return allocation;
  }

  void allocate(int id, Storage storage) {
    allocations_[id] = makeBuffer(id, regions_[id], nests_[id].layout, storage);
  }

  Block lowerStage(int id) {
    const Stage& stage = program_[id];
    const std::vector<Loop>& loops = nests_[id].loops;
    Walk walk{id, stage, loops, withReduction(stage, regions_[id])};
    walk.firstReduction = walk.accumulation = count(loops) + 1;
    bool inRegisters = true;
    for (int position = count(loops) - 1; position >= 0; --position) {
      const Loop& loop = loops[position];
      if (loop.axis >= stage.rank()) {
        walk.firstReduction = position;
        if (inRegisters && loop.kind == LoopKind::Serial && stage.extent(loop.axis) > loop.step)
          walk.lastRolled = std::max(walk.lastRolled, position);
        if (inRegisters) walk.accumulation = position;
      } else if (loop.kind != LoopKind::Unrolled && loop.kind != LoopKind::Vector) {
        inRegisters = false;
      }
    }
    return lowerFrom(walk, 0, Allocation(allocations_[id]));
  }

  Block lowerFrom(Walk& walk, int position, const Allocation& result) {
    const DType type = walk.stage.type.dtype;
    const auto identity = [&] { return identityOf(walk.stage.reducer, type); };
    if (position != walk.accumulation) {
      Block block;
      if (position == walk.firstReduction) block = fill(walk, position, result, identity);
      append(block, lowerLoop(walk, position, result));
      return block;
    }
    const auto reading = [&](const Allocation& from) {
      return [&] { return load(type, from.buffer, {from.offsetOf(originOf(walk.ranges))}); };
    };
    walk.pass = walk.ranges;
    const Region tile(walk.ranges.begin(), walk.ranges.begin() + walk.stage.rank());
    const Allocation registers = makeBuffer(walk.id, tile, {}, Storage::Stack);
    Block block = position == walk.firstReduction
                      ? fill(walk, position, registers, identity)
                      : fill(walk, position, registers, reading(result));
    append(block, lowerLoop(walk, position, registers));
    append(block, fill(walk, position, result, reading(registers)));
    return block;
  }

  /// Sums the loops from `position` on into a buffer of their own, and adds that to `result`.
  Block lowerApart(Walk& walk, int position, const Allocation& result) {
    const DType type = walk.stage.type.dtype;
    const int64_t privateBase = privateTop_;
    const Region tile(walk.ranges.begin(), walk.ranges.begin() + walk.stage.rank());
    const Allocation partial = makeBuffer(
        walk.id, tile, {}, position > walk.accumulation ? Storage::Stack : Storage::Private);
    const auto read = [&](const Allocation& from) {
      return load(type, from.buffer, {from.offsetOf(originOf(walk.ranges))});
    };
    Block block = fill(walk, position, partial, [&] { return zeroOf(type); });
    append(block, lowerFrom(walk, position, partial));
    append(block, fill(walk, position, result, [&] { return read(result) + read(partial); }));
    privateTop_ = privateBase;
    return block;
  }

  /// Stores `value` under the spatial loops from `position` on.
  Block fill(Walk& walk, int position, const Allocation& to, const std::function<Expr()>& value) {
    if (position == count(walk.loops)) return {makeStore(walk, to, value())};
    const Loop& loop = walk.loops[position];
    const auto inner = [&] { return fill(walk, position + 1, to, value); };
    if (loop.axis >= walk.stage.rank()) return inner();
    return loopBuilder_.build(loop, walk.ranges[loop.axis], strategyOf(walk, position), inner);
  }

  Block lowerLoop(Walk& walk, int position, const Allocation& result) {
    if (position == count(walk.loops)) return lowerPoint(walk, result);
    const Loop& loop = walk.loops[position];
    const bool isBatch = walk.id == program_.output() && loop.axis == walk.stage.rank() - 3 &&
                         loop.step == 1 &&
                         std::ranges::any_of(nests_, &StageSchedule::prefetchesBatch);
    const auto body = [&] {
      if (isBatch) nextBatch_ = nextReads(walk, position);
      return lowerIteration(walk, position, result);
    };
    Range& range = walk.ranges[loop.axis];
    TailStrategy strategy = strategyOf(walk, position);
    LoopBuilder::TailBody tail;
    if (auto tiled = range.end ? tails_.tiledStages(walk.id, position) : std::nullopt) {
      const auto waits = [&](int id) {
        return !program_[id].reduces() || hasLongSums(program_[id]);
      };
      if (strategy.rest == Rest::Exactly && std::ranges::none_of(*tiled, waits))
        strategy.rest = Rest::InHalves;
      tail = [&, tiled = std::move(*tiled)](const LoopBuilder::Pieces& pieces) {
        walk.tails.push_back({tiled, &pieces});
        Block block = body();
        walk.tails.pop_back();
        return block;
      };
    }
    Loop built = loop;
    if (tails_.rolls(walk.id, position, range)) built.kind = LoopKind::Serial;
    Block whole = loopBuilder_.build(built, range, strategy, body, tail);
    if (isBatch) nextBatch_.clear();
    return whole;
  }

  Block lowerIteration(Walk& walk, int position, const Allocation& result) {
    const Loop& loop = walk.loops[position];
    const auto isHere = [&](int id) { return nesting_.isAt(id, walk.id, position); };
    const auto rest = [&] {
      Block block = operandPrefetches(walk, position);
      if (const int64_t ahead = nests_[walk.id].prefetchAhead;
          ahead > 0 && position + 2 == count(walk.loops))
        append(block, streamPrefetches(walk, ahead));
      if (nests_[walk.id].prefetchesBatch && loop.axis == walk.stage.rank() - 2 && loop.step == 1 &&
          loop.kind != LoopKind::Vector)
        append(block, batchPrefetches(walk, loop.axis));
      append(block, loop.sumsApart ? lowerApart(walk, position + 1, result)
                                   : lowerFrom(walk, position + 1, result));
      return block;
    };
    if (std::ranges::none_of(nesting_.running(), isHere)) return rest();

    const std::vector<Region> enclosing = regions_;
    const int64_t privateBase = privateTop_;
    narrowRegions(walk, position);
    Block block = nests_[walk.id].prefetchesTile ? tilePrefetches(walk) : Block();
    for (const int id : nesting_.running()) {
      if (!isHere(id)) continue;
      allocate(id, Storage::Private);
      append(block, lowerInPieces(id, walk, position, walk.tails));
    }
    append(block, rest());
    regions_ = enclosing;
    privateTop_ = privateBase;
    return block;
  }

  /// Computes a stage at its site, once for each piece of those `tails` that it cannot leave open.
  Block lowerInPieces(int id, const Walk& host, int position, std::span<const Tail> tails) {
    if (tails.empty()) return lowerStage(id);
    if (!contains(tails[0].tiled, id)) return lowerInPieces(id, host, position, tails.subspan(1));
    const std::vector<Region> open = regions_;
    return (*tails[0].pieces)([&] {
      narrowRegions(host, position);
      Block block = lowerInPieces(id, host, position, tails.subspan(1));
      regions_ = open;
      return block;
    });
  }

  /// Shrinks the region of each stage within this loop to what one iteration needs.
  void narrowRegions(const Walk& walk, int position) {
    for (auto id = nesting_.running().rbegin(); id != nesting_.running().rend(); ++id) {
      if (!nesting_.isWithin(*id, walk.id, position)) continue;
      regions_[*id] = regionRead(*id, walk);
    }
  }

  Region regionRead(int id, const Walk& walk) const {
    RegionFinder finder(program_, id, regions_[id]);
    for (const int reader : nesting_.readersOf(id)) {
      const Stage& stage = program_[reader];
      finder.addReads(stage,
                      reader == walk.id ? walk.ranges : withReduction(stage, regions_[reader]));
    }
    return finder.region();
  }

  /// What the iteration after this one reads of each input that depends on the loop.
  std::map<int, Region> nextReads(const Walk& walk, int position) {
    const int var = loopBuilder_.latestVar();
    const std::vector<Region> enclosing = regions_;
    narrowRegions(walk, position);
    std::map<int, Region> next;
    for (const int id : nesting_.arguments()) {
      if (program_[id].source != Stage::Source::Input) continue;
      Region region = regionRead(id, walk);
      const Indices origin = originOf(region);
      for (Range& range : region) range.base = range.base + range.base.stride(var).value_or(0);
      if (originOf(region) != origin) next[id] = std::move(region);
    }
    regions_ = enclosing;
    return next;
  }

  Block batchPrefetches(const Walk& walk, int rowAxis) const {
    Block block;
    for (auto [id, region] : nextBatch_) {
      const TensorType& type = program_[id].type;
      const Dims dims = type.dims();
      const auto rows = std::ranges::find(dims, walk.stage.dim(rowAxis));
      if (rows == dims.end()) continue;
      region[rows - dims.begin()] = walk.ranges[rowAxis];
      append(block, prefetchTile(allocations_[id], type.dtype, axesOver(type.shape), region));
    }
    return block;
  }

  Block operandPrefetches(const Walk& walk, int position) {
    const StageSchedule& nest = nests_[walk.id];
    if (nest.prefetched < 0) return {};
    const Allocation& from = allocations_[nest.prefetched];
    if (program_[nest.prefetched].source == Stage::Source::Input) {
      const auto isRolled = [](const Loop& loop) {
        return loop.kind != LoopKind::Unrolled && loop.kind != LoopKind::Vector;
      };
      const std::span rest = std::span(walk.loops).subspan(position);
      if (!isRolled(rest[0]) || std::ranges::any_of(rest.subspan(1), isRolled)) return {};
      return prefetchLaterRows(program_, walk.stage, nest.prefetched, from, walk.ranges,
                               nest.prefetchRows);
    }
    if (position != walk.lastRolled) return {};
    require(from.layout.block > 0 && nests_[nest.prefetched].site.isRoot(),
            "only an operand or a root stage with a blocked layout can be prefetched");
    return prefetchNextPanel(program_, walk.stage, nest.prefetched, from, walk.pass, walk.ranges,
                             nest.prefetchRows);
  }

  /// Of the inputs and the output that the rest of the loops touch.
  Block tilePrefetches(const Walk& walk) const {
    Block block = walk.id == program_.output() ? outputPrefetches(walk) : Block();
    append(block, inputPrefetches(walk));
    return block;
  }

  /// Memory then works while the stage computes, rather than in the passes before and after it.
  Block streamPrefetches(const Walk& walk, int64_t ahead) const {
    Block block = inputPrefetches(walk);
    for (Stmt& prefetch : block) prefetch.offset = prefetch.offset + ahead;
    const int output = program_.output();
    if (walk.id != output && walk.stage.type.shape == program_[output].type.shape)
      append(block, outputPrefetches(walk));
    return block;
  }

  Block outputPrefetches(const Walk& walk) const {
    const TensorType& type = program_[program_.output()].type;
    return prefetchTile(allocations_[program_.output()], type.dtype, axesOver(type.shape),
                        walk.ranges);
  }

  Block inputPrefetches(const Walk& walk) const {
    Block block;
    for (const ExprNode* read : loadsOf(walk.stage.body)) {
      if (program_[read->tensor].source == Stage::Source::Input)
        append(block,
               prefetchTile(allocations_[read->tensor], read->type, read->indices, walk.ranges));
    }
    return block;
  }

  Stmt makeStore(const Walk& walk, const Allocation& to, Expr value) {
    requireFew(++stores_);
    return {.buffer = to.buffer,
            .offset = to.offsetOf(originOf(walk.ranges)),
            .value = std::move(value)};
  }

  Block lowerPoint(const Walk& walk, const Allocation& result) {
    const auto readBuffer = [&](const ExprNode& read, const Indices& indices) {
      const Allocation& from = allocations_[read.tensor];
      return load(read.type, from.buffer, {from.offsetOf(indices)});
    };
    Stmt store = makeStore(walk, result,
                           rewrite(walk.stage.body, bindAxes(originOf(walk.ranges)), readBuffer));
    if (!walk.stage.reduces()) return {std::move(store)};
    store.combine = walk.stage.reducer;
    const int lane = walk.loops.back().kind == LoopKind::Vector ? loopBuilder_.latestVar() : -1;
    Bounds bounds = takeBounds(store.value, walk.stage.reducer, lane);
    if (bounds.empty()) return {std::move(store)};
    return {Stmt{.kind = Stmt::Kind::If, .bounds = std::move(bounds), .body = {std::move(store)}}};
  }

  Program& program_;
  const std::vector<StageSchedule>& nests_;
  Nesting nesting_;
  OpenTails tails_;
  LoopBuilder loopBuilder_;
  Kernel kernel_;
  std::vector<Allocation> allocations_;
  std::vector<Region> regions_;      ///< What the loops entered so far need of each stage.
  std::map<int, Region> nextBatch_;  ///< What the next matrix of the output reads of each input.
  bool hasOpenVectors_ = false;      ///< Some vector loop runs along an axis that varies.
  int64_t privateTop_ = 0;
  int64_t stackBytes_ = 0;
  int64_t stores_ = 0;
};

}  // namespace

Result<Kernel> lower(const Schedule& schedule) {
  return attempt([&] {
    Schedule blocked = withBlockedSums(schedule);
    readConstantsAsStored(blocked.program);
    return Lowering(blocked).run();
  });
}

}  // namespace hone
