#include "search/rules/blocks.h"
#include "search/rules/reads.h"
#include "search/rules/register_tile.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

using Loops = std::vector<Loop>;

Loops operator+(Loops outer, const Loops& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

/// The reduction that only the output reads, element for element; -1 if there is none.
int findTiledReduction(const Draft& draft) {
  const Stage& output = draft.stage(draft.output());
  const std::vector<Read> reads = readsOf(draft.program(), draft.output());
  for (const int id : draft.runningStages()) {
    const Stage& stage = draft.stage(id);
    const auto inStep = [&](const Read& read) {
      return read.tensor != id || read.indices == axesOver(output.type.shape);
    };
    if (stage.reduces() && !draft.laneReductions.contains(id) &&
        stage.type.shape == output.type.shape && vectorAxisOf(stage) >= 0 &&
        draft.program().consumersOf(id) == std::vector{draft.output()} &&
        std::ranges::all_of(reads, inStep)) {
      return id;
    }
  }
  return -1;
}

/// Tiles a reduction and its epilogue in up to three levels: blocks for the caches and the threads,
/// register tiles, and vectors.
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
    const Loops reduction = chooseReductionLoops(draft_, id_, tile_);
    const Loops depthBlocks = chooseDepthBlocks(reduction);
    packOperands(draft_, id_, tile_);

    draft_.arrange(id_, depthBlocks + tiles + reduction + tile_.innerLoops());
    // The epilogue either takes each tile from registers, or each block from the cache.
    if (depthBlocks.empty() && draft_.flag(id_, "in_registers", true)) {
      draft_.arrange(output_, blocks + tiles + tile_.innerLoops());
      draft_.computeAt(id_, output_, lastOf(blocks + tiles));
      const bool leavesCache =
          !draft_.isNested() && 2 * stage().type.bytes() > draft_.target.l2Bytes;
      if (tile_.broadcasts && draft_.flag(id_, "prefetch_tile", leavesCache))
        draft_.step("prefetch_tile", {output_});
    } else {
      Loops points;
      for (const int axis : batchAxes_) points.push_back({axis});
      for (const int axis : rowAxes_) points.push_back({axis});
      draft_.arrange(output_, blocks + points +
                                  Loops{{tile_.vectorAxis, tile_.lanes},
                                        {tile_.vectorAxis, 1, LoopKind::Vector}});
      draft_.computeAt(id_, output_, blocks.back());
    }
    choosePrefetch(draft_, id_, columnsFirst_ ? rowsIn(blocks) : tile_.rows);
  }

 private:
  const Stage& stage() const { return draft_.stage(id_); }

  /// The innermost of `loops` once the output has dropped those that repeat.
  Loop lastOf(const Loops& loops) const {
    const Plan& plan = draft_.schedule.plans[output_];
    return std::ranges::max(
        loops, {}, [&](const Loop& loop) { return plan.positionOf(loop.axis, loop.step); });
  }

  int64_t rowsIn(const Loops& blocks) const {
    int64_t rows = 1;
    for (const Loop& loop : blocks)
      rows *= contains(rowAxes_, loop.axis) ? std::min(loop.step, stage().extent(loop.axis)) : 1;
    return rows;
  }

  /// A tile that runs on across the end of an image row leaves one tail rather than one per row.
  void fuseRows() {
    for (int axis = rowAxisOf(draft_.program(), id_) - 1; axis >= 0; --axis) {
      const auto alike = [&](const Read& read) { return read.uses(axis) == read.uses(axis + 1); };
      if (stage().extent(axis) == 1 || !boundsOf(stage()).empty() ||
          !std::ranges::all_of(readsOf(draft_.program(), id_), alike)) {
        return;
      }
      const bool free =
          fusesFreely(draft_.program(), id_, axis) && fusesFreely(draft_.program(), output_, axis);
      // A division for each row of a tile is cheap beside a deep reduction, and short rows tile
      // badly.
      const bool pays = elementCount(stage().reduction) >= 256 && stage().extent(axis + 1) < 24;
      if (!draft_.flag(id_, fmt::format("fuse{}", axis), free || pays)) return;
      draft_.step("fuse", {output_}, {axis});
      draft_.step("fuse", {id_}, {axis});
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

    columnBytes_ = elementCount(stage().reduction) * info(stage().type.dtype).bytes;
  }

  /// Whether the operand that a column of tiles shares is too large to sweep for every row.
  bool keepsColumns() const {
    return tile_.broadcasts &&
           columnBytes_ * stage().extent(tile_.vectorAxis) > draft_.target.l1Bytes / 2;
  }

  /// The loop that a nested part is computed in has cut it into blocks already.
  Loops oneBlock() const {
    Loops blocks;
    for (const int axis : batchAxes_) blocks.push_back({axis});
    std::vector<int> axes = rowAxes_;
    axes.push_back(tile_.vectorAxis);
    for (const int axis : axes)
      blocks.push_back({axis, roundUp(stage().extent(axis), tile_.stepOf(axis))});
    return blocks;
  }

  Loops chooseBlockLoops() {
    Shape units(stage().rank());
    for (int axis = 0; axis < count(units); ++axis) units[axis] = tile_.stepOf(axis);
    Loops batches;
    for (const int axis : batchAxes_) batches.push_back({axis});
    // Every job of a chain packs its operands anew, so it takes fewer.
    const int64_t wanted =
        keptBytes_ > 0 && tile_.broadcasts
            ? std::min<int64_t>(wantedJobs(draft_), 3 * int64_t{draft_.target.cores})
            : wantedJobs(draft_);
    const int64_t jobs = ceilDiv(wanted, tripsOf(stage(), batches));
    const int64_t columns = stage().extent(tile_.vectorAxis);

    // A block of rows stays in the second-level cache while the columns pass over it.
    constexpr int64_t kFewestTiles = 12;
    const int64_t rowBytes = (stage().reduction.back() + columns) * info(stage().type.dtype).bytes;
    const int64_t rowsThatFit =
        std::max(draft_.target.l2Bytes / 2 / rowBytes, kFewestTiles * tile_.rows);
    int64_t rowBlocks = keepsColumns() ? std::max<int64_t>(rows_ / rowsThatFit, 1) : 1;
    // Threads divide the larger operand, and each reads all of the smaller.
    if (keptBytes_ > 0 ? tile_.broadcasts : !tile_.broadcasts || rows_ > columns)
      rowBlocks = std::max(rowBlocks, jobs);
    if (tile_.broadcasts)
      rowBlocks =
          std::max(rowBlocks, 3 * keptBytes_ / tripsOf(stage(), batches) / draft_.target.l2Bytes);
    const Loops rows = spreadBlocks(draft_, id_, rowAxes_, units, rowBlocks);
    const Loops column{chooseBlocks(
        draft_, id_, tile_.vectorAxis, tile_.width,
        tile_.broadcasts && keptBytes_ > 0 ? 1 : ceilDiv(jobs, tripsOf(stage(), rows)))};
    const bool both = tripsOf(stage(), rows) > 1 && tripsOf(stage(), column) > 1;
    const bool columnsFirst = both && draft_.flag(id_, "column_blocks_first", rows_ <= columns);
    Loops blocks = batches + (columnsFirst ? column + rows : rows + column);
    parallelize(draft_, id_, blocks);
    return blocks;
  }

  Loops chooseTileLoops() {
    Loops batches;
    for (const int axis : batchAxes_) batches.push_back({axis});
    Loops rows;
    for (const int axis : rowAxes_) {
      const bool peeled = axis == tile_.rowAxis && isGuardedAlong(stage(), axis);
      rows.push_back({axis, tile_.stepOf(axis), peeled ? LoopKind::Peeled : LoopKind::Serial});
    }
    const Loops column{{tile_.vectorAxis, tile_.width}};
    columnsFirst_ =
        !rows.empty() &&
        draft_.flag(id_, "columns_first", keptBytes_ > 0 ? !tile_.broadcasts : keepsColumns());
    return batches + (columnsFirst_ ? column + rows : rows + column);
  }

  /// Cuts a deep reduction, so that the operands of a column of tiles fit the first-level cache.
  Loops chooseDepthBlocks(const Loops& reduction) {
    constexpr int64_t kShallowest = 128;
    const int axis = stage().axisCount() - 1;
    const int64_t unit = std::ranges::find(reduction, axis, &Loop::axis)->step;
    std::vector<int64_t> options{1};
    for (const int64_t blocks : {2, 3, 4, 6, 8, 12, 16}) {
      if (tile_.broadcasts && !rowAxes_.empty() && stage().extent(axis) / blocks >= kShallowest)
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
  int64_t columnBytes_ = 0;
  bool columnsFirst_ = false;
  /// What earlier parts of a chain compute for this one. It is made in pieces that do not overlap:
  /// rows for a product, and columns for a window.
  int64_t keptBytes_ = 0;
};

}  // namespace

void tileReduction(Draft& draft) {
  if (draft.arranged.contains(draft.output())) return;
  if (const int id = findTiledReduction(draft); id >= 0) ReductionTiler(draft, id).run();
}

}  // namespace hone
