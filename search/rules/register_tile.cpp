#include "search/rules/register_tile.h"

#include <cmath>

#include "search/rules/reads.h"

namespace hone {
namespace {

constexpr int64_t kMostVectors = 8;
constexpr int64_t kMostRows = 14;

/// A divisor that some index applies to `axis` alone, or 1. Splitting by it removes the division.
int64_t divisorOf(const std::vector<Read>& reads, int axis) {
  for (const Read& read : reads) {
    for (const Index::Term& term : read.offset.terms()) {
      if (term.dividend && term.dividend->terms().size() == 1 && term.dividend->stride(axis) == 1)
        return term.modulus;
    }
  }
  return 1;
}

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

/// Whether one instruction multiplies and adds, so that the product needs no register.
bool accumulatesInPlace(const Stage& stage, const Target& target) {
  return isFloat(stage.type.dtype) ? target.hasFma() : stage.body->op == ScalarOp::DotQuads;
}

/// Rates the tiles of one reduction by the issue slots that one of its steps takes.
class TileRater {
 public:
  TileRater(const Draft& draft, int id, const RegisterTile& axes, int64_t rowExtent)
      : reads_(readsOf(draft.program(), id)),
        axes_(axes),
        rowExtent_(rowExtent),
        isChained_(!draft.keptOperands().empty()),
        vectorExtent_(ceilDiv(columnsAtATime(draft, id, axes.vectorAxis), draft.target.lanes)),
        registers_(draft.target.registers -
                   (accumulatesInPlace(draft.stage(id), draft.target) ? 0 : 1)),
        groupVectors_(vectorsPerGroup(reads_, axes.vectorAxis, draft.target.lanes)),
        broadcasts_(groupVectors_ > 1 ||
                    std::ranges::any_of(
                        reads_, [&](const Read& read) { return !read.uses(axes.vectorAxis); })),
        vectorsInCache_(draft.target.l1Bytes /
                        std::max<int64_t>(
                            elementCount(draft.stage(id).reduction) * draft.target.lanes * 4, 1)) {}

  bool broadcasts() const { return broadcasts_; }

  std::vector<int64_t> vectorOptions() const {
    std::vector<int64_t> options;
    for (int64_t vectors = 1;
         vectors <= std::min({vectorExtent_, kMostVectors, (registers_ + 1) / 2}); ++vectors)
      options.push_back(vectors);
    return options;
  }

  std::vector<int64_t> rowOptions(int64_t vectors) const {
    std::vector<int64_t> options{1};
    for (int64_t rows = 2; rows <= std::min(rowExtent_, kMostRows); ++rows) {
      if (rows * vectors + std::min(rows, vectors) + 1 <= registers_) options.push_back(rows);
    }
    return options;
  }

  int64_t bestRows(int64_t vectors) const {
    return std::ranges::min(rowOptions(vectors), {},
                            [&](int64_t rows) { return cost(rows, vectors); });
  }

  int64_t bestVectors() const {
    // Without a broadcast operand, a large image wants whole cache lines, and a small one long rows
    // whose windows overlap. In a chain, the width is also that of the part before.
    constexpr int64_t kSmallImage = 28;
    if (!broadcasts_ && rowExtent_ > 1) return rowExtent_ <= kSmallImage && !isChained_ ? 1 : 2;
    return std::ranges::min(vectorOptions(), {},
                            [&](int64_t vectors) { return cost(bestRows(vectors), vectors); });
  }

 private:
  double tileCost(int64_t rows, int64_t vectors) const {
    const int64_t slotsInFlight = broadcasts_ ? 10 : 8;
    constexpr double kTooLarge = 1e9;
    if (rows == 0 || vectors == 0) return 0;
    // Without a broadcast operand a tile saves few loads, and only needs to hide latency.
    if (!broadcasts_ && rows * vectors > slotsInFlight) return kTooLarge;
    if (groupVectors_ > 1 && groupVectors_ % vectors != 0) return kTooLarge;
    int64_t loads = 0;
    for (const Read& read : reads_) {
      const bool shared = !read.uses(axes_.vectorAxis) ||
                          (groupVectors_ > 1 && !read.offset.stride(axes_.vectorAxis));
      loads += (read.uses(axes_.rowAxis) ? rows : 1) * (shared ? 1 : vectors);
    }
    // A vector load costs more once a column of tiles outgrows the first-level cache.
    const bool streams = vectors > vectorsInCache_;
    return static_cast<double>(
               std::max({rows * vectors, loads, slotsInFlight, streams ? 3 * vectors : 0})) +
           0.1 * static_cast<double>(loads) +
           (streams ? 0.1 : 0.01) * static_cast<double>(vectors) + 0.5;
  }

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
  bool isChained_;
  int64_t vectorExtent_;
  int64_t registers_;
  int64_t groupVectors_;
  bool broadcasts_;
  int64_t vectorsInCache_;
};

bool usesReduction(const Stage& stage, const Index& index) {
  for (int axis = stage.rank(); axis < stage.axisCount(); ++axis) {
    if (index.uses(axis)) return true;
  }
  return false;
}

/// Blocks the last axis of `tensor` by the tile's width, so that one tile reads one stream.
void blockForTile(Draft& draft, int id, int tensor, const RegisterTile& tile) {
  for (const Read& read : readsOf(draft.program(), id)) {
    if (read.tensor != tensor) continue;
    int position = 0;
    while (position + 1 < count(read.indices) &&
           !usesReduction(draft.stage(id), read.indices[position]))
      ++position;
    draft.step("layout", {tensor}, {tile.width, position, 0});
    return;
  }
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
  const TileRater rater(draft, id, tile, rowExtent);
  const int64_t vectors = draft.choose(id, "vectors", rater.vectorOptions(), rater.bestVectors());
  tile.rows = draft.choose(id, "rows", rater.rowOptions(vectors), rater.bestRows(vectors));
  tile.broadcasts = rater.broadcasts();
  tile.lanes = draft.target.lanes;
  tile.width = vectors * tile.lanes;
  return tile;
}

std::vector<Loop> chooseReductionLoops(Draft& draft, int id, const RegisterTile& tile) {
  constexpr int64_t kWidestWindow = 7;

  const Stage& stage = draft.stage(id);
  const std::vector<Read> reads = readsOf(draft.program(), id);
  const Bounds bounds = boundsOf(stage);
  int innermost = stage.axisCount() - 1;
  while (innermost > stage.rank() && stage.extent(innermost) == 1) --innermost;
  const bool isShort = stage.extent(innermost) <= kWidestWindow;
  const int64_t span = stage.extent(innermost);
  const int64_t next =
      innermost > stage.rank() ? std::min(stage.extent(innermost - 1), kWidestWindow) : 1;
  const bool isSmallWindow = elementCount(stage.reduction) == span * next && span * next <= 9;
  int64_t budget = isShort ? draft.choose(id, "unroll", {1, span, span * next},
                                          isSmallWindow ? span * next : span)
                           : draft.choose(id, "unroll", {1, 2, 4}, span % 4 == 0 ? 4 : 2);

  std::vector<Loop> loops;
  for (int axis = stage.axisCount() - 1; axis >= stage.rank(); --axis) {
    const int64_t extent = std::max<int64_t>(stage.extent(axis), 1);
    // Unrolled, a window axis lets peeling decide the padding of every row at compile time.
    const bool decidesGuards =
        extent <= kWidestWindow && std::ranges::any_of(bounds, [&](const Bound& bound) {
          return bound.index.uses(axis) && bound.index.uses(tile.rowAxis);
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

void packOperands(Draft& draft, int id, const RegisterTile& tile) {
  const std::vector<Read> reads = readsOf(draft.program(), id);
  const std::vector<bool> constant = draft.program().constantStages();
  const Stage stage = draft.stage(id);
  if (reads.size() != 2) return;
  for (int number = 0; number < count(reads); ++number) {
    const Read& read = reads[number];
    if (read.conditional || !usesReduction(stage, read.offset)) continue;
    const std::string what = fmt::format("pack{}", number);
    const bool varies = read.uses(tile.vectorAxis);
    if (varies && constant[read.tensor]) {
      const bool inPlace =
          read.indices.back() == Index(Var{tile.vectorAxis, stage.extent(tile.vectorAxis)}) &&
          draft.program().consumersOf(read.tensor).size() == 1 &&
          reads[0].tensor != reads[1].tensor;
      blockForTile(
          draft, id,
          inPlace ? read.tensor : draft.step("cache_read", {id}, {number, tile.vectorAxis}), tile);
    } else if (draft.stage(read.tensor).isComputed()) {
      continue;  // It has just been written, in an order of our choice.
    } else if (varies && tile.rowAxis >= 0 && !read.uses(tile.rowAxis)) {
      const bool reusedOften = stage.extent(tile.rowAxis) >= 8 * tile.rows;
      if (!draft.flag(id, what, reusedOften || !read.suitsVectors(tile.vectorAxis))) continue;
      blockForTile(draft, id, draft.step("cache_read", {id}, {number, tile.vectorAxis}), tile);
    } else if (!varies && elementCount(stage.reduction) == stage.reduction.back() &&
               draft.flag(id, what, false)) {
      const int copy = draft.step("cache_read", {id}, {number, stage.axisCount() - 1});
      draft.step("layout", {copy}, {0, 0, kCacheLineBytes / info(stage.type.dtype).bytes});
    }
  }
}

void choosePrefetch(Draft& draft, int id, int64_t rows) {
  const std::vector<bool> constant = draft.program().constantStages();
  for (const int operand : draft.program().producersOf(id)) {
    const bool streams = constant[operand] && draft.schedule.plans[operand].layout.block > 0 &&
                         draft.stage(operand).type.bytes() > draft.target.l1Bytes &&
                         boundsOf(draft.stage(id)).empty();
    // A single row does nothing but stream, which the hardware follows best by itself.
    if (streams && draft.flag(id, "prefetch", rows > 1))
      draft.step("prefetch", {id, operand}, {rows});
  }
}

}  // namespace hone
