#include "search/rules/register_tile.h"

#include "search/rules/reads.h"

namespace hone {
namespace {

constexpr int64_t kMostVectors = 8;
constexpr int64_t kMostRows = 14;

// A step of a tile is rated in issue slots, of which one multiply-add takes one.

/// The independent operations that hide the latency of the accumulators.
constexpr int64_t kProductSlotsInFlight = 10;
constexpr int64_t kWindowSlotsInFlight = 8;
/// A vector that comes from beyond the first-level cache holds up this many slots.
constexpr int64_t kSlotsPerStreamedVector = 3;
/// These do not overlap with the arithmetic. Mostly they decide between tiles that are else equal.
constexpr double kCostPerLoad = 0.1;
constexpr double kCostPerCachedVector = 0.01;
constexpr double kCostPerStreamedVector = 0.1;
constexpr double kCostPerStep = 0.5;
constexpr double kUnusable = 1e9;

/// The tile of a window is one vector wide on an image of up to this many columns, where long rows
/// share their overlap. On a larger one it is wider, and so takes whole cache lines.
constexpr int64_t kSmallImage = 28;
constexpr int64_t kVectorsOnLargeImage = 2;

/// Each shared panel of weights is a stream of its own from memory. Up to this many rows hardly
/// reuse what has arrived, and are faster with few streams at once.
constexpr int64_t kShortRangeRows = 24;
constexpr int64_t kPanelsOnShortRange = 2;

/// The registers that hold the codes of one vector of a run, and those that its sums and masks
/// need.
constexpr int64_t kRegistersPerRun = 8;
constexpr int64_t kRegistersBesideRuns = 8;
constexpr int64_t kFewestRowsOfRuns = 4;
constexpr int64_t kBestRowsOfRuns = 12;

/// Beside a micro-kernel's data, for the weights that pass through and the next data.
constexpr int64_t kRegistersBesideRows = 5;

/// A reduction axis up to this long is a window, and is unrolled whole or not at all.
constexpr int64_t kWidestWindow = 7;
/// By default, both axes of a window are unrolled if it has up to this many terms.
constexpr int64_t kSmallWindowTerms = 9;
/// By default, a long axis is unrolled by the larger of these if that leaves no tail.
constexpr int64_t kDeepUnroll = 4;
constexpr int64_t kShallowUnroll = 2;
/// Beside this many multiplications, the loop's own instructions cost nothing.
constexpr int64_t kSumsThatHideALoop = 16;

/// How many vectors of results share an operand, as in a grouped convolution; else 1.
int64_t vectorsPerGroup(const std::vector<Read>& reads, int vectorAxis, int64_t lanes) {
  const int64_t group = divisorOf(reads, vectorAxis);
  return group % lanes == 0 ? group / lanes : 1;
}

int64_t columnsAtATime(const Draft& draft, int id, int vectorAxis) {
  const Stage& stage = draft.stage(id);
  const bool narrowed = draft.isNested() && vectorAxis == stage.rank() - 1;
  return narrowed ? std::max<int64_t>(draft.location().extents.back(), 1)
                  : stage.extent(vectorAxis);
}

/// The registers that a tile must leave free. A product needs one unless its instruction adds too,
/// and LLVM loads the words for an instruction by element in pairs, before their turn.
int64_t spareRegistersOf(const Stage& stage, const Target& target) {
  if (!isDot(stage.body->op)) return isFloat(stage.type.dtype) && target.hasFma() ? 0 : 1;
  const MicroKernel* kernel =
      laneWiseKernel(target, stage.body->op, stage.body->args[0]->type, target.lanes);
  if (kernel == nullptr || stage.body->microKernel != nullptr) return 0;
  if (kernel->emission == MicroKernel::Emission::ByElement) return 2;
  return kernel->emission == MicroKernel::Emission::Products ? 1 : 0;
}

/// The rows that one vector of data holds. A vector of results then takes as many of weights.
int64_t rowsPerVector(const Stage& stage) {
  const MicroKernel* kernel = stage.body->microKernel;
  return kernel != nullptr ? kernel->rows : 1;
}

/// How many vectors wide a column of tiles can be while its operand fits the first-level cache.
int64_t vectorsInCache(const Stage& stage, const Target& target) {
  const int64_t vectorBytes = target.lanes * int64_t{sizeof(float)} * rowsPerVector(stage);
  return target.l1Bytes / std::max<int64_t>(elementCount(stage.reduction) * vectorBytes, 1);
}

/// The most vectors in the default tile of a product.
int64_t widestDefault(const Draft& draft, int id, const RegisterTile& axes) {
  if (!draft.sharesPanels || axes.rowAxis < 0 || !draft.varies(id, axes.rowAxis))
    return kMostVectors;
  const Stage& stage = draft.stage(id);
  const bool isShort =
      elementCount(stage.type.shape) <= kShortRangeRows * stage.extent(axes.vectorAxis);
  return isShort ? kPanelsOnShortRange * kSharedPanel / draft.target.lanes : kMostVectors;
}

/// Rates the tiles of one reduction by the issue slots that one of its steps takes.
class TileRater {
 public:
  TileRater(const Draft& draft, int id, const RegisterTile& axes, int64_t rowExtent)
      : reads_(readsOf(draft.program(), id)),
        axes_(axes),
        rowExtent_(rowExtent),
        rowsPerVector_(rowsPerVector(draft.stage(id))),
        isMapped_(draft.stage(id).body->microKernel != nullptr),
        panelVectors_(draft.sharesPanels ? kSharedPanel / draft.target.lanes : 1),
        isChained_(!draft.keptOperands().empty()),
        vectorExtent_(ceilDiv(columnsAtATime(draft, id, axes.vectorAxis), draft.target.lanes)),
        registers_(draft.target.registers - spareRegistersOf(draft.stage(id), draft.target)),
        groupVectors_(vectorsPerGroup(reads_, axes.vectorAxis, draft.target.lanes)),
        broadcasts_(groupVectors_ > 1 ||
                    std::ranges::any_of(
                        reads_, [&](const Read& read) { return !read.uses(axes.vectorAxis); })),
        vectorsInCache_(vectorsInCache(draft.stage(id), draft.target)),
        widestDefault_(widestDefault(draft, id, axes)) {}

  bool broadcasts() const { return broadcasts_; }

  std::vector<int64_t> vectorOptions() const {
    const int64_t halfOfRegisters = ceilDiv(registers_, 2);
    std::vector<int64_t> options;
    for (int64_t vectors = 1; vectors <= std::min({vectorExtent_, kMostVectors, halfOfRegisters});
         ++vectors)
      if (vectors % panelVectors_ == 0 || panelVectors_ % vectors == 0) options.push_back(vectors);
    return options;
  }

  std::vector<int64_t> rowOptions(int64_t vectors) const {
    std::vector<int64_t> options{1};
    for (int64_t rows = 2; rows <= std::min(rowExtent_, kMostRows); ++rows) {
      // The operands of the shorter side stay in registers, and those of the longer pass through
      // one.
      const int64_t operands = isMapped_ ? ceilDiv(rows, rowsPerVector_) + kRegistersBesideRows
                                         : std::min(rows, vectors) + 1;
      if (roundUp(rows, rowsPerVector_) * vectors + operands <= registers_) options.push_back(rows);
    }
    return options;
  }

  int64_t bestRows(int64_t vectors) const {
    return std::ranges::min(rowOptions(vectors), {},
                            [&](int64_t rows) { return cost(rows, vectors); });
  }

  int64_t bestVectors() const {
    if (!broadcasts_ && rowExtent_ > 1) {
      // In a chain, the part before gets this width too, and is a product that wants it wide.
      if (isChained_) return kVectorsOnLargeImage;
      return rowExtent_ <= kSmallImage ? 1 : kVectorsOnLargeImage;
    }
    return std::ranges::min(vectorOptions(), {}, [&](int64_t vectors) {
      return std::pair(vectors > widestDefault_, cost(bestRows(vectors), vectors));
    });
  }

 private:
  int64_t loadsPerStep(int64_t rows, int64_t vectors) const {
    int64_t loads = 0;
    for (const Read& read : reads_) {
      const bool isPerGroup = groupVectors_ > 1 && !read.offset.stride(axes_.vectorAxis);
      const bool isShared = !read.uses(axes_.vectorAxis) || isPerGroup;
      loads += (read.uses(axes_.rowAxis) ? rows : 1) * (isShared ? 1 : vectors * rowsPerVector_);
    }
    return loads;
  }

  double tileCost(int64_t rows, int64_t vectors) const {
    if (rows == 0 || vectors == 0) return 0;
    const int64_t slotsInFlight = broadcasts_ ? kProductSlotsInFlight : kWindowSlotsInFlight;
    // Without a broadcast operand a tile saves few loads, and only needs to hide latency.
    if (!broadcasts_ && rows * vectors > slotsInFlight) return kUnusable;
    const bool straddlesGroups = groupVectors_ > 1 && groupVectors_ % vectors != 0;
    if (straddlesGroups) return kUnusable;

    const int64_t loads = loadsPerStep(rows, vectors);
    const bool streams = vectors > vectorsInCache_;
    const int64_t streamingSlots = streams ? kSlotsPerStreamedVector * vectors * rowsPerVector_ : 0;
    const int64_t slots =
        ceilDiv(rows, rowsPerVector_) * (rowsPerVector_ * vectors + (isMapped_ ? 1 : 0));
    const int64_t bottleneck = std::max({slots, loads, slotsInFlight, streamingSlots});
    const double perVector = streams ? kCostPerStreamedVector : kCostPerCachedVector;
    return static_cast<double>(bottleneck) + kCostPerLoad * static_cast<double>(loads) +
           perVector * static_cast<double>(vectors) + kCostPerStep;
  }

  /// Of covering all results with such tiles, and their edges with smaller ones.
  double cost(int64_t rows, int64_t vectors) const {
    const int64_t wholeRows = rowExtent_ / rows;
    const int64_t wholeColumns = vectorExtent_ / vectors;
    const auto column = [&](int64_t width) {
      return static_cast<double>(wholeRows) * tileCost(rows, width) +
             tileCost(rowExtent_ % rows, width);
    };
    return static_cast<double>(wholeColumns) * column(vectors) + column(vectorExtent_ % vectors);
  }

  std::vector<Read> reads_;
  RegisterTile axes_;
  int64_t rowExtent_;
  int64_t rowsPerVector_;
  bool isMapped_;  ///< To a micro-kernel, whose vectors of data each take a slot to put together.
  int64_t panelVectors_;  ///< A tile takes whole shared panels, or a whole part of one.
  bool isChained_;
  int64_t vectorExtent_;
  int64_t registers_;
  int64_t groupVectors_;
  bool broadcasts_;
  int64_t vectorsInCache_;
  int64_t widestDefault_;
};

/// How many terms to unroll, of the reduction axis `innermost` and of the one around it.
int64_t chooseUnrolledTerms(Draft& draft, int id, int innermost, const RegisterTile& tile) {
  const Stage& stage = draft.stage(id);
  const int64_t length = stage.extent(innermost);
  if (isInTiles(stage)) return 1;
  // One term is a whole run of products already, or else the shifts of a word must be constants.
  if (multipliesRuns(stage)) return draft.choose(id, "unroll", {1, kShallowUnroll}, 1);
  if (unpacksWeights(stage)) return length;
  if (length > kWidestWindow) {
    // A tile along an axis that varies has many tails, each with a copy of the loop.
    const bool hasTails =
        draft.varies(id, tile.vectorAxis) || (tile.rowAxis >= 0 && draft.varies(id, tile.rowAxis));
    const bool isLarge = tile.rows * tile.width / tile.lanes >= kSumsThatHideALoop;
    return draft.choose(id, "unroll", {1, kShallowUnroll, kDeepUnroll},
                        hasTails && isLarge                      ? 1
                        : length % kDeepUnroll == 0 && !hasTails ? kDeepUnroll
                                                                 : kShallowUnroll);
  }
  const int64_t height =
      innermost > stage.rank() ? std::min(stage.extent(innermost - 1), kWidestWindow) : 1;
  const int64_t window = length * height;
  const bool isSmallWindow = elementCount(stage.reduction) == window && window <= kSmallWindowTerms;
  return draft.choose(id, "unroll", {1, length, window}, isSmallWindow ? window : length);
}

/// Each side is one tile of the instruction, or two.
RegisterTile chooseAmxTile(Draft& draft, int id, RegisterTile tile, int64_t rowExtent) {
  const MicroKernel& kernel = *draft.stage(id).body->microKernel;
  const auto side = [&](const char* what, int64_t one, int64_t extent) {
    return draft.choose(id, what, {std::min(one, extent), std::min(2 * one, extent)}, 2 * one);
  };
  tile.lanes = draft.target.lanes;
  tile.width = tile.lanes * side("vectors", kernel.columns / tile.lanes,
                                 ceilDiv(columnsAtATime(draft, id, tile.vectorAxis), tile.lanes));
  tile.rows = side("rows", kernel.rows, std::max<int64_t>(rowExtent, 1));
  tile.broadcasts = true;
  return tile;
}

}  // namespace

std::vector<Loop> RegisterTile::innerLoops() const {
  std::vector<Loop> loops{{vectorAxis, lanes, LoopKind::Unrolled},
                          {vectorAxis, 1, LoopKind::Vector}};
  // The operand of the inner loop stays in registers, so that must be the shorter side.
  if (rowAxis >= 0)
    loops.insert(loops.begin() + (rows * lanes < width ? 1 : 0), {rowAxis, 1, LoopKind::Unrolled});
  return loops;
}

int rowAxisOf(const Program& program, int id) {
  const int vectorAxis = vectorAxisOf(program[id]);
  const std::vector<Read> reads = readsOf(program, id);
  for (int axis = vectorAxis - 1; axis >= 0; --axis) {
    const auto isSharedVector = [&](const Read& read) {
      return read.uses(vectorAxis) && !read.uses(axis);
    };
    if (program[id].extent(axis) > 1 && std::ranges::any_of(reads, isSharedVector)) return axis;
  }
  int fallback = -1;
  for (int axis = vectorAxis - 1; axis >= 0; --axis) {
    if (program[id].extent(axis) == 1) continue;
    if (std::ranges::any_of(reads, [&](const Read& read) { return !read.uses(axis); })) return axis;
    fallback = std::max(fallback, axis);
  }
  return fallback;
}

RegisterTile chooseRegisterTile(Draft& draft, int id, int64_t rowExtent) {
  RegisterTile tile{rowAxisOf(draft.program(), id), vectorAxisOf(draft.stage(id))};
  if (isInTiles(draft.stage(id))) return chooseAmxTile(draft, id, tile, rowExtent);
  const TileRater rater(draft, id, tile, rowExtent);
  // Unpacked codes fill many registers, so a tile of runs is narrow, and its rows share the
  // unpacking.
  const bool isOfRuns = multipliesRuns(draft.stage(id));
  const int64_t panel = std::max<int64_t>(kSharedPanel / draft.target.lanes, 1);
  const int64_t vectors = draft.choose(id, "vectors", rater.vectorOptions(),
                                       !isOfRuns        ? rater.bestVectors()
                                       : rowExtent == 1 ? panel
                                                        : 1);
  const int64_t rowsOfRuns =
      std::max(draft.target.registers - kRegistersPerRun - kRegistersBesideRuns, kFewestRowsOfRuns);
  tile.rows =
      draft.choose(id, "rows", rater.rowOptions(vectors),
                   isOfRuns ? std::min(rowsOfRuns, kBestRowsOfRuns) : rater.bestRows(vectors));
  tile.broadcasts = rater.broadcasts();
  tile.lanes = draft.target.lanes;
  tile.width = vectors * tile.lanes;
  return tile;
}

std::vector<Loop> chooseReductionLoops(Draft& draft, int id, const RegisterTile& tile) {
  const Stage& stage = draft.stage(id);
  const std::vector<Read> reads = readsOf(draft.program(), id);
  const Bounds bounds = boundsOf(stage);
  int innermost = stage.axisCount() - 1;
  while (innermost > stage.rank() && stage.extent(innermost) == 1) --innermost;
  const bool isShort = stage.extent(innermost) <= kWidestWindow;
  int64_t budget = chooseUnrolledTerms(draft, id, innermost, tile);
  // Of a signal whose length varies, a run tests the padding at both ends whatever is unrolled.
  const bool isOpenSignal =
      !isShort && tile.rowAxis >= 0 && draft.varies(id, tile.rowAxis) &&
      std::ranges::all_of(bounds, [&](const Bound& one) { return one.index.uses(tile.rowAxis); });

  std::vector<Loop> loops;
  for (int axis = stage.axisCount() - 1; axis >= stage.rank(); --axis) {
    const int64_t extent = std::max<int64_t>(stage.extent(axis), 1);
    // Unrolled, a window axis lets peeling decide the padding of every row at compile time.
    const bool decidesGuards =
        !isOpenSignal && extent <= kWidestWindow &&
        std::ranges::any_of(bounds, [&](const Bound& bound) {
          return bound.index.uses(axis) &&
                 (bound.index.uses(tile.rowAxis) || bound.index.uses(tile.vectorAxis));
        });
    const bool inPart = axis == innermost && !isShort && budget > 1;
    const bool unrolled = extent > 1 && (extent <= budget || decidesGuards || inPart);
    loops.push_back({axis, 1, unrolled ? LoopKind::Unrolled : LoopKind::Serial});
    if (inPart) loops.push_back({axis, budget});
    if (const int64_t divisor = divisorOf(reads, axis); divisor > loops.back().step)
      loops.push_back({axis, divisor});
    budget /= extent;
  }
  std::ranges::reverse(loops);
  return loops;
}

}  // namespace hone
