#include "search/rules/blocks.h"
#include "search/rules/packing.h"
#include "search/rules/reads.h"
#include "search/rules/register_tile.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

enum OutputAxis : uint8_t { kBatch, kRow, kColumn, kFilter };
/// The axes of the transformed stages. kA and kB count the points of a tile, down and across.
enum TileAxis : uint8_t { kTile, kA, kB, kChannel };

/// A rough time, in multiply-adds, with output tiles of `size`; 1 is the direct algorithm.
/// Larger tiles save arithmetic, but enlarge the weights, which come from memory on every run.
double estimateCost(const Stage& conv, int64_t size) {
  constexpr double kFetchPerWeight = 8;
  // Fetching and multiplying overlap, but for this share of the shorter one.
  constexpr double kUnhiddenShare = 0.3;
  constexpr double kPerTransformedValue = 8;
  // Fewer channels than this still take a whole vector.
  constexpr double kFewestChannels = 8;
  const Shape& out = conv.type.shape;
  const auto tiles =
      static_cast<double>(out[kBatch] * ceilDiv(out[kRow], size) * ceilDiv(out[kColumn], size));
  const auto points = static_cast<double>((size + 2) * (size + 2));
  const auto channels = static_cast<double>(conv.reduction[2]);
  const auto filters = static_cast<double>(out[kFilter]);
  const double transforms = size > 1 ? kPerTransformedValue * tiles * points *
                                           (std::max(channels, kFewestChannels) + filters)
                                     : 0;
  const double weights = points * channels * filters;
  const double perWeight =
      std::max(tiles, kFetchPerWeight) + kUnhiddenShare * std::min(tiles, kFetchPerWeight);
  return weights * perWeight + transforms;
}

/// Winograd's stages replace the convolution and take over the output's loops. So the output must
/// read the convolution element for element, and be no part of a chain.
bool canUseWinograd(const Draft& draft, int id) {
  const bool isInChain =
      draft.output() != draft.program().output() || !draft.keptOperands().empty();
  if (isInChain || !suitsWinograd(draft.program(), id)) return false;
  const Stage& conv = draft.stage(id);
  const Shape& out = conv.type.shape;
  const bool hasUnitExtent =
      out[kFilter] < 2 || out[kRow] * out[kColumn] < 2 || conv.reduction[2] < 2;
  return !hasUnitExtent && readsElementForElement(draft.program(), draft.output(), id);
}

/// Chooses the block loops of the output: images, rows of tiles, then filters.
std::vector<Loop> chooseOutputBlocks(Draft& draft, const WinogradStages& stages, int64_t size,
                                     RegisterTile& tile) {
  constexpr int64_t kFewestTilesPerBlock = 12;
  constexpr int64_t kMostBlockGrowth = 4;
  constexpr int64_t kEnoughBlocksPerCore = 3;
  const int output = draft.output();
  const Shape out = draft.stage(output).type.shape;
  const int64_t tileColumns = ceilDiv(out[kColumn], size);
  const int64_t tileRows = ceilDiv(out[kRow], size);
  // Every block of rows reads all the weights, so large weights want few blocks.
  const int64_t weightInCaches = draft.stage(stages.weights).type.bytes() / draft.target.l2Bytes;
  const int64_t tilesPerBlock =
      kFewestTilesPerBlock * std::clamp<int64_t>(weightInCaches, 1, kMostBlockGrowth);
  const int64_t rowBlocks = tileRows * tileColumns / tilesPerBlock;
  const Loop rows = chooseBlocks(draft, output, kRow, size, rowBlocks);
  const int64_t tiles = rows.step / size * tileColumns;
  tile = chooseRegisterTile(draft, stages.product, tiles);

  const int64_t productBytes =
      tiles * (size + 2) * (size + 2) * out[kFilter] * int64_t{sizeof(float)};
  const int64_t trips = tripsOf(draft.stage(output), {{kBatch}, rows});
  // Threads that split the filters all read the whole transformed input, so they get fewer jobs.
  constexpr int64_t kFilterJobDivisor = 2;
  const bool rowsOccupyThreads = trips >= kEnoughBlocksPerCore * draft.target.cores;
  const int64_t forThreads =
      rowsOccupyThreads ? 1 : ceilDiv(wantedJobs(draft) / kFilterJobDivisor, trips);
  const int64_t forCache = productBytes / draft.target.l2Bytes;
  const int64_t filterBlocks = std::max(forCache, forThreads);
  std::vector<Loop> blocks{
      {kBatch}, rows, chooseBlocks(draft, output, kFilter, tile.width, filterBlocks)};
  parallelize(draft, output, blocks);
  return blocks;
}

void arrangeInputTransform(Draft& draft, const WinogradStages& stages,
                           const std::vector<Loop>& blocks, int64_t width) {
  const int output = draft.output();
  const bool parallel = blocks[0].kind == LoopKind::Parallel;
  const bool filtersSplit = tripsOf(draft.stage(output), {blocks[2]}) > 1;
  const bool atRoot = parallel && filtersSplit;
  const auto place = [&](int id) {
    if (!atRoot) draft.computeAt(id, output, blocks[parallel ? 2 : 1]);
  };
  if (draft.flag(stages.padded, "inline", true)) {
    draft.apply(steps::Inline{draft.nameOf(stages.padded)});
  } else {
    const LoopKind rowKind = atRoot ? LoopKind::Parallel : LoopKind::Serial;
    draft.arrange(stages.padded, {{kBatch, 1, rowKind},
                                  {kRow, 1, rowKind},
                                  {kColumn, 1, LoopKind::Peeled},
                                  {kChannel, width},
                                  {kChannel, 1, LoopKind::Vector}});
    place(stages.padded);
  }
  const Loop lanes{kChannel, 1, LoopKind::Vector};
  const Loop vectors{kChannel, width};
  draft.arrange(stages.input, {{kTile, 1, atRoot ? LoopKind::Parallel : LoopKind::Serial},
                               vectors,
                               {kA},
                               {kB, 1, LoopKind::Unrolled},
                               lanes});
  place(stages.input);
  draft.arrange(stages.inputColumns, {{kTile}, {kB}, {kA, 1, LoopKind::Unrolled}, lanes});
  draft.computeAt(stages.inputColumns, stages.input, vectors);
}

void arrangeProduct(Draft& draft, const WinogradStages& stages, const RegisterTile& tile,
                    int64_t tiles) {
  const Loop rows{kTile, tile.rows};
  const Loop columns{kChannel, tile.width};
  const bool columnsFirst = draft.flag(stages.product, "columns_first", true);
  std::vector<Loop> loops{{kA}, {kB}, columnsFirst ? columns : rows, columnsFirst ? rows : columns};
  std::ranges::copy(chooseReductionLoops(draft, stages.product, tile), std::back_inserter(loops));
  std::ranges::copy(tile.innerLoops(), std::back_inserter(loops));
  packOperands(draft, stages.product, tile);
  draft.arrange(stages.product, loops);
  choosePrefetch(draft, stages.product, columnsFirst ? tiles : tile.rows);
}

}  // namespace

void chooseAlgorithm(Draft& draft) {
  const int id = draft.program().find("conv");
  if (id < 0 || !canUseWinograd(draft, id)) return;
  const Stage& conv = draft.stage(id);
  const Shape& out = conv.type.shape;
  // F(4,3) quadruples the weights, which a few tiles cannot repay in time or in memory.
  constexpr int64_t kFewestLargeTiles = 8;
  std::vector<int64_t> sizes{1, 2};
  if (out[kBatch] * ceilDiv(out[kRow], 4) * ceilDiv(out[kColumn], 4) >= kFewestLargeTiles)
    sizes.push_back(4);
  const int64_t cheapest =
      std::ranges::min(sizes, {}, [&](int64_t size) { return estimateCost(conv, size); });
  // A microcontroller has no room for larger weights.
  const int64_t size = draft.choose(id, "winograd", sizes, draft.target.isBareMetal ? 1 : cheapest);
  if (size > 1)
    draft.winograd.emplace(draft.apply(steps::Winograd{conv.name, static_cast<int>(size)}));
}

void tileWinograd(Draft& draft) {
  if (!draft.winograd) return;
  const WinogradStages stages = *draft.winograd;
  const int output = draft.output();
  const int64_t size = draft.stage(stages.outputColumns).extent(kA);
  RegisterTile tile;
  std::vector<Loop> loops = chooseOutputBlocks(draft, stages, size, tile);
  const std::vector<Loop> blocks = loops;
  const int64_t lanes = draft.target.lanes;
  const int64_t perLine = kCacheLineBytes / int64_t{sizeof(float)};
  const int64_t width =
      draft.choose(stages.input, "width", {lanes, std::max(lanes, perLine)}, lanes);

  const Loop vectors{kFilter, std::min(width, blocks[2].step)};
  loops.insert(loops.end(), {{kRow, size},
                             {kColumn, size},
                             vectors,
                             {kRow},
                             {kColumn, 1, LoopKind::Unrolled},
                             {kFilter, 1, LoopKind::Vector}});
  draft.arrange(output, loops);
  draft.arrange(stages.outputColumns,
                {{kTile}, {kB}, {kA, 1, LoopKind::Unrolled}, {kChannel, 1, LoopKind::Vector}});
  draft.computeAt(stages.outputColumns, output,
                  vectors.step < blocks[2].step ? vectors : Loop{kColumn, size});
  arrangeProduct(draft, stages, tile,
                 blocks[1].step / size * ceilDiv(draft.stage(output).extent(kColumn), size));
  draft.computeAt(stages.product, output, blocks[2]);
  arrangeInputTransform(draft, stages, blocks, width);

  // Without padding, the points of one tile lie a power of two apart and fight over cache sets.
  if (draft.flag(stages.input, "padded", true)) {
    for (const int id : {stages.input, stages.product})
      draft.apply(steps::SetLayout{draft.nameOf(id), {.padding = perLine}});
  }
}

}  // namespace hone
