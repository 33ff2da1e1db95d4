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

/// Winograd's stages replace the convolution and take over the output's loops. So the output must
/// read the convolution element for element, and be no part of a chain.
bool canTileWinograd(const Draft& draft, int id) {
  const bool isInChain =
      draft.output() != draft.program().output() || !draft.keptOperands().empty();
  const Shape& out = draft.stage(id).type.shape;
  return !isInChain && out[kFilter] > 1 && out[kRow] * out[kColumn] > 1 &&
         readsElementForElement(draft.program(), draft.output(), id);
}

/// The stages that round the transformed input of a narrow product, consumers first.
std::vector<int> roundingStages(const Draft& draft, const WinogradStages& stages) {
  std::vector<int> ids = draft.runningStages();
  std::erase_if(ids, [&](int id) {
    const std::vector<int> sources = draft.program().ancestors(id);
    return id == stages.input || !contains(sources, stages.input) ||
           contains(sources, stages.product);
  });
  return ids;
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
  const int weights = draft.program().producersOf(stages.product).back();
  const int64_t weightInCaches = draft.stage(weights).type.bytes() / draft.target.l2Bytes;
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
  for (const int id : roundingStages(draft, stages))
    arrangeAt(draft, id, draft.schedule.plans[stages.input].site);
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
  if (id < 0) return;
  // A narrow convolution's error depends on its algorithm, so that is part of its definition.
  if (const WinogradStages given(draft.program(), "conv"); given.input >= 0) {
    if (canTileWinograd(draft, id)) draft.winograd = given;
    return;
  }
  if (!suitsWinograd(draft.program(), id) || !canTileWinograd(draft, id)) return;
  const Shape out = draft.stage(id).type.shape;
  const int64_t channels = draft.stage(id).reduction[2];
  if (channels < 2) return;
  // A microcontroller has no room for larger weights.
  const int64_t preferred = draft.target.isBareMetal ? 1 : preferredWinogradTile(out, channels);
  const int64_t size = draft.choose(id, "winograd", winogradTilesFor(out), preferred);
  if (size == 1) return;
  draft.apply(steps::Winograd{"conv", static_cast<int>(size)});
  draft.winograd.emplace(draft.program(), "conv");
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
    const int operand = draft.program().producersOf(stages.product).front();
    for (const int id : {operand, stages.product})
      draft.apply(steps::SetLayout{draft.nameOf(id), {.padding = perLine}});
  }
}

}  // namespace hone
