#include "search/rules/blocks.h"
#include "search/rules/packing.h"
#include "search/rules/reads.h"
#include "search/rules/register_tile.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// The shares of a cache that the defaults plan with. The rest is left to what streams through it.
constexpr double kColumnsShareOfL1 = 0.5;
constexpr double kRowsShareOfL2 = 0.5;
constexpr double kOutputShareOfL2 = 0.5;
/// The second-level cache holds this many pieces of what a chain keeps.
constexpr int64_t kKeptPiecesInL2 = 3;

/// Every block of rows reads all the columns' operand, so it has at least this many tiles.
constexpr int64_t kFewestTilesPerRowBlock = 12;
/// Every job of a chain packs its operands anew, so a chain takes fewer jobs than other kernels.
constexpr int64_t kChainJobsPerCore = 3;

/// Short rows tile badly, and beside a deep reduction the division that fusing them costs is cheap.
constexpr int64_t kShortRow = 24;
constexpr int64_t kDeepReduction = 256;

constexpr int64_t kShallowestDepthBlock = 128;

/// The reduction that only the output reads, element for element; -1 if there is none.
int findTiledReduction(const Draft& draft) {
  for (const int id : draft.runningStages()) {
    const Stage& stage = draft.stage(id);
    const bool hasVectorsOfResults =
        stage.reduces() && !draft.laneReductions.contains(id) && vectorAxisOf(stage) >= 0;
    if (hasVectorsOfResults && draft.program().consumersOf(id) == std::vector{draft.output()} &&
        readsElementForElement(draft.program(), draft.output(), id)) {
      return id;
    }
  }
  return -1;
}

/// Tiles a reduction and its epilogue in levels: blocks for the threads and the last cache, groups
/// and blocks of the depth for the nearer caches, register tiles, and vectors.
class ReductionTiler {
 public:
  ReductionTiler(Draft& draft, int id) : draft_(draft), id_(id), output_(draft.output()) {
    for (const int kept : draft.keptOperands()) keptBytes_ += draft.stage(kept).type.bytes();
  }

  void run() {
    fuseRows();
    const int rowAxis = rowAxisOf(draft_.program(), id_);
    tile_ = chooseRegisterTile(draft_, id_, rowAxis < 0 ? 1 : stage().extent(rowAxis));
    classifyAxes();
    const Loops blocks = draft_.isNested() ? oneBlock() : chooseBlockLoops();
    const Loops tiles = chooseTileLoops();
    const Loops group = chooseGroup(blocks, tiles);
    const Loops reduction = chooseReductionLoops(draft_, id_, tile_);
    const Loops depthBlocks = chooseDepthBlocks(reduction);
    packOperands(draft_, id_, tile_);

    // The epilogue either takes each tile from registers, or a larger piece from the cache.
    if (depthBlocks.empty() && draft_.flag(id_, "in_registers", !isInTiles(stage()))) {
      draft_.arrange(id_, tiles + reduction + tile_.innerLoops());
      arrangeEpilogueByTile(blocks + batchLoops() + group + tiles);
    } else {
      const Loops inside = batchLoops() + group + tiles;
      const auto cached = inside.begin() + chooseCacheLevel(inside);
      draft_.arrange(
          id_, depthBlocks + Loops(cached, inside.end()) + tiles + reduction + tile_.innerLoops());
      arrangeEpilogueByPiece(blocks + Loops(inside.begin(), cached));
      if (!depthBlocks.empty()) draft_.depthLoop = {id_, depthBlocks[0].axis, depthBlocks[0].step};
    }
    choosePrefetch(draft_, id_, columnsFirst_ ? rowsIn(blocks) : tile_.rows);
    chooseCachePrefetch(draft_, id_);
  }

 private:
  const Stage& stage() const { return draft_.stage(id_); }
  int64_t columns() const { return stage().extent(tile_.vectorAxis); }
  bool isProduct() const { return tile_.broadcasts; }
  bool isChained() const { return keptBytes_ > 0; }

  int64_t termBytes() const {
    const MicroKernel* kernel = stage().body->microKernel;
    return info(kernel != nullptr ? kernel->word : stage().type.dtype).bytes;
  }

  /// The terms that lie side by side in a row. A micro-kernel of several words cuts them in two
  /// axes.
  int64_t termsPerRow() const {
    const MicroKernel* kernel = stage().body->microKernel;
    const Shape& axes = stage().reduction;
    return axes.back() * (kernel != nullptr && kernel->words > 1 ? axes.end()[-2] : 1);
  }

  Loops batchLoops() const {
    Loops loops;
    for (const int axis : batchAxes_) loops.push_back({axis});
    return loops;
  }

  void arrangeEpilogueByTile(const Loops& aroundTile) {
    draft_.arrange(output_, aroundTile + tile_.innerLoops());
    draft_.computeAt(id_, output_, draft_.lastOf(output_, aroundTile));
    const bool leavesCache =
        !draft_.isNested() &&
        stage().type.bytes() > shareOf(draft_.target.l2Bytes, kOutputShareOfL2);
    if (isProduct() && draft_.flag(id_, "prefetch_tile", leavesCache))
      draft_.apply(steps::PrefetchTile{draft_.nameOf(output_)});
  }

  /// How many of the loops inside a block lie outside the piece that is cached.
  int chooseCacheLevel(const Loops& inside) {
    const int batches = count(batchAxes_);
    std::vector<int64_t> options{0};
    for (int loops = 1; batches + loops < count(inside); ++loops) options.push_back(loops);
    const auto loops = static_cast<int>(draft_.choose(id_, "cache_level", options, 0));
    return loops == 0 ? 0 : batches + loops;
  }

  void arrangeEpilogueByPiece(const Loops& around) {
    Loops points = batchLoops();
    for (const int axis : rowAxes_) points.push_back({axis});
    const Loops vectors{{tile_.vectorAxis, tile_.lanes}, {tile_.vectorAxis, 1, LoopKind::Vector}};
    draft_.arrange(output_, around + points + vectors);
    draft_.computeAt(id_, output_, draft_.lastOf(output_, around));
  }

  int64_t rowsIn(const Loops& blocks) const {
    int64_t rows = 1;
    for (const Loop& loop : blocks) {
      if (!contains(rowAxes_, loop.axis)) continue;
      const bool varies = draft_.varies(id_, loop.axis);
      rows *= varies ? loop.step : std::min(loop.step, stage().extent(loop.axis));
    }
    return rows;
  }

  /// Whether a reader's padding would make each piece of the fused axis span all of it.
  bool isCutUnderPadding(const Shape& shape, int axis) const {
    const Shape& piece = draft_.location().extents;
    if (!draft_.isNested() || (piece[axis] == shape[axis] && piece[axis + 1] == shape[axis + 1]))
      return false;
    return std::ranges::any_of(draft_.program().consumersOf(output_),
                               [&](int reader) { return !boundsOf(draft_.stage(reader)).empty(); });
  }

  /// A tile that runs on across the end of an image row leaves one tail rather than one per row.
  void fuseRows() {
    const Shape shape = stage().type.shape;
    for (int axis = rowAxisOf(draft_.program(), id_) - 1; axis >= 0; --axis) {
      const auto alike = [&](const Read& read) { return read.uses(axis) == read.uses(axis + 1); };
      if (stage().extent(axis) == 1 || !draft_.canFuse(id_, axis) || !boundsOf(stage()).empty() ||
          isCutUnderPadding(shape, axis) ||
          !std::ranges::all_of(readsOf(draft_.program(), id_), alike)) {
        return;
      }
      const bool free = draft_.fusesFreely(id_, axis) && draft_.fusesFreely(output_, axis);
      // AMX takes rows that are evenly spaced.
      if (!free && isInTiles(stage())) return;
      const bool pays =
          elementCount(stage().reduction) >= kDeepReduction && stage().extent(axis + 1) < kShortRow;
      if (!draft_.flag(id_, fmt::format("fuse{}", axis), free || pays)) return;
      draft_.apply(steps::Fuse{draft_.nameOf(output_), axis});
      draft_.apply(steps::Fuse{draft_.nameOf(id_), axis});
    }
  }

  void classifyAxes() {
    const std::vector<Read> reads = readsOf(draft_.program(), id_);
    for (int axis = 0; axis < tile_.vectorAxis; ++axis) {
      if (stage().extent(axis) == 1) continue;
      const bool shares =
          std::ranges::any_of(reads, [&](const Read& read) { return !read.uses(axis); });
      (shares || axis == tile_.rowAxis ? rowAxes_ : batchAxes_).push_back(axis);
    }
    for (const int axis : rowAxes_) rows_ *= stage().extent(axis);

    columnBytes_ = elementCount(stage().reduction) * termBytes();
  }

  /// Whether the operand that a column of tiles shares is too large to sweep for every row.
  bool keepsColumns() const {
    return isProduct() &&
           columnBytes_ * columns() > shareOf(draft_.target.l1Bytes, kColumnsShareOfL1);
  }

  /// The loop that a nested part is computed in has cut it into blocks already.
  Loops oneBlock() const {
    Loops blocks = batchLoops();
    std::vector<int> axes = rowAxes_;
    axes.push_back(tile_.vectorAxis);
    for (const int axis : axes)
      blocks.push_back({axis, roundUp(stage().extent(axis), tile_.stepOf(axis))});
    return blocks;
  }

  /// The jobs that each element of the batch should be cut into.
  int64_t jobsPerBatch() const {
    int64_t wanted = wantedJobs(draft_);
    if (isChained() && isProduct())
      wanted = std::min(wanted, kChainJobsPerCore * draft_.target.cores);
    return ceilDiv(wanted, tripsOf(stage(), batchLoops()));
  }

  /// Whether the threads divide the rows rather than the columns.
  bool threadsDivideRows() {
    // The pieces of a chain must not overlap. A product's rows do not, nor do a window's channels.
    if (isChained()) return isProduct();
    // A window has no operand that all rows share.
    if (!isProduct()) return true;
    // Threads divide the larger operand, and each reads all of the smaller.
    const bool preferred = rows_ > columns();
    const bool canDivideBoth = rows_ > tile_.rows && columns() > tile_.width;
    return canDivideBoth ? chooseThreadsByRows(draft_, id_, preferred) : preferred;
  }

  /// So that a block of rows stays in the second-level cache while the columns pass over it.
  int64_t rowBlocksForCache() const {
    if (!keepsColumns()) return 1;
    const int64_t rowBytes =
        termsPerRow() * termBytes() + columns() * info(stage().type.dtype).bytes;
    const int64_t rowsThatFit = std::max(shareOf(draft_.target.l2Bytes, kRowsShareOfL2) / rowBytes,
                                         kFewestTilesPerRowBlock * tile_.rows);
    return std::max<int64_t>(rows_ / rowsThatFit, 1);
  }

  /// So that what the earlier parts of a chain compute for a block stays in that cache.
  int64_t rowBlocksForChain() const {
    if (!isProduct()) return 1;
    return kKeptPiecesInL2 * keptBytes_ / tripsOf(stage(), batchLoops()) / draft_.target.l2Bytes;
  }

  Loops chooseBlockLoops() {
    Shape units(stage().rank());
    for (int axis = 0; axis < count(units); ++axis) units[axis] = tile_.stepOf(axis);
    const int64_t jobs = jobsPerBatch();
    const bool byRows = threadsDivideRows();
    const bool isLoneProduct = isProduct() && !isChained();
    // If the rows are the smaller operand, each thread gets one block, and jobs cut the columns.
    const int64_t rowJobs = isLoneProduct && rows_ <= columns() ? draft_.target.cores : jobs;
    const int64_t rowBlocks =
        std::max({rowBlocksForCache(), rowBlocksForChain(), byRows ? rowJobs : 1});
    const Loops rows = spreadBlocks(draft_, id_, rowAxes_, units, rowBlocks);

    // In a chain, each further block of a product's columns would compute its rows' input again.
    const int64_t columnBlocks =
        isChained() && isProduct() ? 1 : ceilDiv(jobs, tripsOf(stage(), rows));
    const Loops column{chooseBlocks(draft_, id_, tile_.vectorAxis, tile_.width, columnBlocks)};

    const bool bothAreCut = tripsOf(stage(), rows) > 1 && tripsOf(stage(), column) > 1;
    const bool preferred = isLoneProduct ? !byRows : rows_ <= columns();
    const bool columnsFirst = bothAreCut && draft_.flag(id_, "column_blocks_first", preferred);
    Loops blocks = batchLoops() + (columnsFirst ? column + rows : rows + column);
    parallelize(draft_, id_, blocks);
    return blocks;
  }

  bool prefersColumnsFirst() const {
    // In a chain, the outer loop must be the one whose pieces do not overlap.
    if (isChained()) return !isProduct();
    return keepsColumns();
  }

  Loops chooseTileLoops() {
    Loops rows;
    for (const int axis : rowAxes_) {
      const bool peeled = axis == tile_.rowAxis && isGuardedAlong(stage(), axis);
      rows.push_back({axis, tile_.stepOf(axis), peeled ? LoopKind::Peeled : LoopKind::Serial});
    }
    const bool isPadded = isGuardedAlong(stage(), tile_.vectorAxis);
    const Loops column{
        {tile_.vectorAxis, tile_.width, isPadded ? LoopKind::Peeled : LoopKind::Serial}};
    // A timing of one tile of rows says nothing of the order in which a run should take several.
    const bool isUntimed =
        tile_.rowAxis >= 0 && draft_.varies(id_, tile_.rowAxis) && rows_ <= tile_.rows;
    columnsFirst_ =
        !rows.empty() && (isUntimed ? prefersColumnsFirst()
                                    : draft_.flag(id_, "columns_first", prefersColumnsFirst()));
    return batchLoops() + (columnsFirst_ ? column + rows : rows + column);
  }

  /// A level between the blocks and the tiles. It cuts the inner loop over tiles, so that the outer
  /// one finds their operand in a nearer cache than a whole block's would fit.
  Loops chooseGroup(const Loops& blocks, const Loops& tiles) {
    const Loop& inner = tiles.back();
    const auto block = std::ranges::find(blocks, inner.axis, &Loop::axis);
    std::vector<int64_t> options{1};
    for (const int64_t size : {2, 4, 8, 16}) {
      const int64_t length = std::min(block->step, stage().extent(inner.axis));
      if (isProduct() && !rowAxes_.empty() && 2 * size * inner.step <= length)
        options.push_back(size);
    }
    const int64_t size = draft_.choose(id_, "group", options, 1);
    return size == 1 ? Loops() : Loops{{inner.axis, size * inner.step}};
  }

  /// Cuts a deep reduction, so that the operands of a column of tiles fit the first-level cache.
  Loops chooseDepthBlocks(const Loops& reduction) {
    const int axis = stage().axisCount() - 1;
    const int64_t unit = std::ranges::find(reduction, axis, &Loop::axis)->step;
    std::vector<int64_t> options{1};
    for (const int64_t blocks : {2, 3, 4, 6, 8, 12, 16}) {
      if (isProduct() && !rowAxes_.empty() &&
          stage().extent(axis) / blocks >= kShallowestDepthBlock)
        options.push_back(blocks);
    }
    const int64_t blocks = draft_.choose(id_, "depth_blocks", options, 1);
    if (blocks == 1) return {};
    return {{axis, roundUp(ceilDiv(stage().extent(axis), blocks), unit)}};
  }

  Draft& draft_;
  int id_;
  int output_;
  RegisterTile tile_;
  std::vector<int> batchAxes_;  ///< Every operand varies along these.
  std::vector<int> rowAxes_;
  int64_t rows_ = 1;
  int64_t columnBytes_ = 0;  ///< Of the terms that one column sums.
  bool columnsFirst_ = false;
  /// The size of what earlier parts of a chain compute for this one.
  int64_t keptBytes_ = 0;
};

}  // namespace

void tileReduction(Draft& draft) {
  if (draft.arranged.contains(draft.output())) return;
  if (const int id = findTiledReduction(draft); id >= 0) ReductionTiler(draft, id).run();
}

}  // namespace hone
