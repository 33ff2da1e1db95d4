// Loops for the stages of Winograd's and Strassen's algorithms.
#include "compiler/ops/precision.h"
#include "search/rules/blocks.h"
#include "search/rules/packing.h"
#include "search/rules/reads.h"
#include "search/rules/register_tile.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

constexpr int64_t kFloatsPerLine = kCacheLineBytes / sizeof(float);

/// Every block of tiles reads all the weights, so large weights want more tiles in a block.
constexpr int64_t kFewestWinogradTiles = 12;
constexpr int64_t kFewestStrassenTiles = 24;
constexpr int64_t kFewestTilesPerThread = 4;
constexpr int64_t kMostBlockGrowth = 4;
constexpr int64_t kStrassenBlockGrowth = 2;

/// Strassen's products are shallower, so they leave more of the cache to their operands.
constexpr int64_t kStrassenProductsInL2 = 4;

constexpr int64_t kVectorsPerTest = 4;

/// The longest span that is unrolled whole.
constexpr int64_t kLongestUnrolledSpan = 16;

/// The output is cut into blocks of tiles and of columns. Each block transforms its input,
/// multiplies at every point, and transforms the products back.
class BilinearTiler {
 public:
  explicit BilinearTiler(Draft& draft)
      : draft_(draft),
        part_(*draft.bilinear),
        stages_(part_.stages),
        output_(draft.output()),
        columnAxis_(draft.stage(output_).rank() - 1),
        levels_(count(stages_.inputs)),
        tileAxes_(product().rank() - levels_ - 1),
        lanes_(draft.target.lanes) {}

  void run() {
    chooseRowBlocks();
    tile_ = chooseRegisterTile(draft_, stages_.product,
                               std::min(tilesPerBlock_, product().extent(rowAxis())));
    chooseColumnBlocks();
    const int input = stages_.inputs.back();
    // Point by point, the transformed input of a deep product stays in the cache.
    const bool canGoByPoint =
        !isCut({column_}) && operand(0) == input && !isNarrowed(draft_.program());
    goesByPoint_ = canGoByPoint &&
                   draft_.flag(input, "by_point",
                               !part_.isWinograd() && inputBytes() > draft_.target.l2Bytes / 2);
    width_ = draft_.choose(input, "width", {lanes_, std::max(lanes_, kFloatsPerLine)}, lanes_);
    arrangeOutput();
    arrangeProduct();
    arrangeInput();
    if (areWeightsComputed()) arrangeWeights();

    // Without padding, the points of one tile lie a power of two apart and fight over cache sets.
    if (draft_.flag(stages_.inputs.back(), "padded", true)) {
      for (const int id : {operand(0), stages_.product})
        draft_.apply(steps::SetLayout{draft_.nameOf(id), {.padding = kFloatsPerLine}});
    }
  }

 private:
  const Stage& output() const { return draft_.stage(output_); }
  const Stage& product() const { return draft_.stage(stages_.product); }
  int operand(int number) const { return draft_.program().producersOf(stages_.product).at(number); }
  bool areWeightsComputed() const {
    return !draft_.program().constantStages()[stages_.weights.back()];
  }
  bool isParallel() const { return blocks_[0].kind == LoopKind::Parallel; }
  bool isCut(const Loops& loops) const { return tripsOf(output(), loops) > 1; }

  int64_t tileCount() const {
    const Shape& shape = product().type.shape;
    return elementCount(Shape(shape.begin(), shape.begin() + tileAxes_));
  }

  /// Of the axes of the tiles, the one that a register tile runs along.
  int rowAxis() const {
    return std::clamp(rowAxisOf(draft_.program(), stages_.product), 0, tileAxes_ - 1);
  }

  /// Of one block.
  int64_t inputBytes() const {
    return draft_.stage(stages_.inputs.back()).type.bytes() / tileCount() * tilesPerBlock_;
  }

  /// The tiles of a block must be neighbours, so an axis is cut only if those before it are cut
  /// into single spans.
  void chooseRowBlocks() {
    const int64_t weightsInCaches = draft_.stage(operand(1)).type.bytes() / draft_.target.l2Bytes;
    int64_t wanted =
        part_.isWinograd()
            ? kFewestWinogradTiles * std::clamp<int64_t>(weightsInCaches, 1, kMostBlockGrowth)
            : kFewestStrassenTiles * (weightsInCaches > 0 ? kStrassenBlockGrowth : 1);
    int64_t tiles = tileCount();
    // Few tiles are otherwise one block, whose columns the threads divide.
    const int64_t cores = draft_.target.cores;
    const bool canDivideBoth = tiles < cores * wanted && tiles >= cores * kFewestTilesPerThread;
    byRows_ = canDivideBoth && chooseThreadsByRows(draft_, output_, false);
    if (byRows_) wanted = tiles / cores;
    for (int axis = 0; axis < columnAxis_; ++axis) {
      const int64_t span = part_.spans[axis];
      const int64_t spans = ceilDiv(output().extent(axis), span);
      const Loop& block =
          rows_.emplace_back(chooseBlocks(draft_, output_, axis, span, tiles / wanted));
      tiles = tiles / spans * (block.step / span);
      if (block.step > span) break;
    }
    tilesPerBlock_ = tiles;
  }

  void chooseColumnBlocks() {
    constexpr int64_t kEnoughBlocksPerCore = 3;
    // Threads that split the columns all read the whole transformed input, so they get fewer jobs.
    constexpr int64_t kColumnJobDivisor = 2;
    const int64_t trips = tripsOf(output(), rows_);
    const bool rowsOccupyThreads = byRows_ || trips >= kEnoughBlocksPerCore * draft_.target.cores;
    const int64_t forThreads =
        rowsOccupyThreads ? 1 : ceilDiv(wantedJobs(draft_) / kColumnJobDivisor, trips);
    const int64_t productBytes = product().type.bytes() / tileCount() * tilesPerBlock_;
    int64_t forCache =
        productBytes * (part_.isWinograd() ? 1 : kStrassenProductsInL2) / draft_.target.l2Bytes;
    // Of a deep product it is the input that crowds the cache, and one block can take that by
    // points.
    if (!part_.isWinograd() && inputBytes() >= 2 * productBytes) forCache = 1;
    column_ =
        chooseBlocks(draft_, output_, columnAxis_, panelWidth(), std::max(forCache, forThreads));
    columnsFirst_ =
        isCut(rows_) && isCut({column_}) && draft_.flag(output_, "column_blocks_first", false);
    blocks_ = columnsFirst_ ? Loops{column_} + rows_ : rows_ + Loops{column_};
    parallelize(draft_, output_, blocks_);
  }

  /// The columns of the output that one column of the product's register tiles gives.
  int64_t panelWidth() const { return tile_.width * part_.spans.back(); }

  void arrangeOutput() {
    Loops outer = blocks_;
    Loops inner;
    for (int axis = 0; axis < columnAxis_; ++axis) {
      const int64_t span = part_.spans[axis];
      outer.push_back({axis, span});
      if (axis != part_.lastAxis) inner.push_back({axis});
    }
    const int64_t runs = part_.spans.back();
    outer.push_back({columnAxis_, runs > 1 ? runs * lanes_ : std::min(width_, column_.step)});
    const int axis = part_.lastAxis;
    const int64_t span = part_.spans[axis];
    if (span <= kLongestUnrolledSpan) {
      inner.push_back({axis, 1, LoopKind::Unrolled});
    } else {
      inner = inner + Loops{{axis, part_.lastSpacing, LoopKind::Unrolled}, {axis}};
    }
    if (runs > 1) inner.push_back({columnAxis_, lanes_, LoopKind::Unrolled});
    draft_.arrange(output_, outer + inner + Loops{{columnAxis_, 1, LoopKind::Vector}});
    for (int level = 0; level < count(stages_.outputs); ++level)
      arrangeInside(stages_.outputs[level], tileAxes_ + level, output_,
                    draft_.lastOf(output_, outer));
  }

  /// Computes one vector of a transform along `axis` in a loop of `host`.
  void arrangeInside(int id, int axis, int host, const Loop& site) {
    draft_.arrange(
        id, {{axis, 1, LoopKind::Unrolled}, {draft_.stage(id).rank() - 1, 1, LoopKind::Vector}});
    draft_.computeAt(id, host, site);
  }

  /// `outer` ends in the loop over vectors. The axes of the levels start at `firstAxis`.
  void arrangeTransforms(const std::vector<int>& ids, int firstAxis, const Loops& outer) {
    Loops loops = outer;
    for (int level = 0; level < levels_; ++level)
      loops.push_back(
          {firstAxis + level, 1, level + 1 == levels_ ? LoopKind::Unrolled : LoopKind::Serial});
    loops.push_back({outer.back().axis, 1, LoopKind::Vector});
    draft_.arrange(ids.back(), loops);
    for (int level = 0; level + 1 < levels_; ++level)
      arrangeInside(ids[level], firstAxis + level, ids.back(), draft_.lastOf(ids.back(), outer));
  }

  void arrangeProduct() {
    const int id = stages_.product;
    Loops loops;
    for (int level = 0; level < levels_; ++level) loops.push_back({tileAxes_ + level});
    Loops rows;
    for (int axis = 0; axis < tileAxes_; ++axis) {
      if (axis != rowAxis()) rows.push_back({axis});
    }
    rows.push_back({rowAxis(), tile_.rows});
    const Loops columns{{tile_.vectorAxis, tile_.width}};
    const bool columnsFirst = draft_.flag(id, "columns_first", true);
    loops = loops + (columnsFirst ? columns + rows : rows + columns) +
            chooseReductionLoops(draft_, id, tile_) + tile_.innerLoops();
    packOperands(draft_, id, tile_);
    // A block that is one panel wide reads that panel of each point in turn.
    const bool isOnePanel = column_.step == panelWidth();
    if (areWeightsComputed() || (isOnePanel && !draft_.sharesPanels &&
                                 draft_.schedule.nests[operand(1)].layout.block > 0)) {
      draft_.apply(steps::SetLayout{draft_.nameOf(operand(1)),
                                    {.block = tile_.width, .position = isOnePanel ? 0 : levels_}});
    }
    draft_.arrange(id, loops);
    choosePrefetch(draft_, id, columnsFirst ? tilesPerBlock_ : tile_.rows);
    draft_.computeAt(id, output_, blocks_.back());
  }

  /// Where an operand is transformed once for each iteration of `own`, and for no other loop.
  Site siteOf(const Loop& own, const Loops& others, bool isInsideOthers) const {
    if (isCut(others) && (isInsideOthers || isParallel())) return {};
    const Loop& loop = isParallel() ? blocks_.back() : own;
    return {output_, loop.axis, loop.step};
  }

  LoopKind outerKindAt(const Site& site) const {
    return site.isRoot() && isParallel() ? LoopKind::Parallel : LoopKind::Serial;
  }

  void place(int id, const Site& site) {
    if (!site.isRoot()) draft_.computeAt(id, site.stage, {site.axis, site.step});
  }

  /// Whether one test and one load give each vector of the gathered data.
  bool gathersVectors() const {
    const Stage& stage = draft_.stage(stages_.gathered);
    const int axis = stage.rank() - 1;
    return areRunsVectors(stage, readsOf(draft_.program(), stages_.gathered), axis,
                          std::min(lanes_, stage.extent(axis)));
  }

  void arrangeInput() {
    const Site site = siteOf(rows_.back(), {column_}, columnsFirst_);
    if (part_.isWinograd()) {
      if (draft_.flag(stages_.gathered, "inline", gathersVectors())) {
        draft_.apply(steps::Inline{draft_.nameOf(stages_.gathered)});
      } else {
        arrangeAt(draft_, stages_.gathered,
                  draft_.flag(stages_.gathered, "whole", false) ? Site() : site);
      }
    }
    // The point is then tested at run time, which several vectors share.
    const int64_t width = goesByPoint_ ? kVectorsPerTest / levels_ * lanes_ : width_;
    Loops outer;
    for (int axis = 0; axis < tileAxes_; ++axis) outer.push_back({axis, 1, outerKindAt(site)});
    arrangeTransforms(stages_.inputs, tileAxes_, outer + Loops{{tileAxes_ + levels_, width}});
    place(stages_.inputs.back(), goesByPoint_ ? Site{stages_.product, tileAxes_} : site);
    for (const int id : roundingStages()) arrangeAt(draft_, id, site);
  }

  void arrangeWeights() {
    const Site site = siteOf(column_, rows_, !columnsFirst_);
    const int columns = levels_ + 1;
    arrangeTransforms(stages_.weights, 0,
                      {{columns, tile_.width, outerKindAt(site)}, {levels_}, {columns, lanes_}});
    place(stages_.weights.back(), site);
  }

  /// The stages that round the transformed input of a narrow product, consumers first.
  std::vector<int> roundingStages() const {
    std::vector<int> ids = draft_.runningStages();
    std::erase_if(ids, [&](int id) {
      const std::vector<int> sources = draft_.program().ancestors(id);
      return id == stages_.inputs.back() || !contains(sources, stages_.inputs.back()) ||
             contains(sources, stages_.product);
    });
    return ids;
  }

  Draft& draft_;
  const BilinearPart& part_;
  const BilinearStages& stages_;
  int output_;
  int columnAxis_;  ///< Of the output.
  int levels_;
  int tileAxes_;  ///< The product's first axes, which its points follow.
  int64_t lanes_;
  int64_t width_ = 1;  ///< Of the vectors of the transforms.
  RegisterTile tile_;

  Loops rows_;
  Loop column_;
  Loops blocks_;  ///< Both, in their order.
  bool byRows_ = false;
  bool columnsFirst_ = false;
  bool goesByPoint_ = false;
  int64_t tilesPerBlock_ = 1;
};

}  // namespace

void tileBilinear(Draft& draft) {
  if (draft.bilinear) BilinearTiler(draft).run();
}

}  // namespace hone
