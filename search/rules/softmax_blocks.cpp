// Attention whose softmax goes by blocks of a row, so that long rows stay in the nearer caches.
#include "compiler/schedule/algorithms.h"
#include "search/rules/blocks.h"
#include "search/rules/rules.h"

namespace hone {

void chooseSoftmaxBlocks(Draft& draft) {
  constexpr int64_t kFewestTerms = 128;
  constexpr int64_t kMostBlocks = 32;
  constexpr int kMostSplits = 4;
  for (const int id : draft.runningStages()) {
    if (!softmaxInProduct(draft.program(), id)) continue;
    const int64_t terms = draft.stage(id).reduction[0];
    // With 0 the weights are normalized, and with 1 the product is.
    std::vector<int64_t> options{0, 1};
    for (int64_t blocks = std::min(kMostBlocks, terms / kFewestTerms);
         blocks > 1 && !draft.varying && count(options) < 2 + kMostSplits; --blocks) {
      if (terms % blocks != 0) continue;
      options.push_back(blocks);
      blocks = blocks / 2 + 1;
    }
    const bool hasShorterResults = draft.stage(id).type.shape.back() < terms;
    const int64_t blocks =
        draft.chooseForm(id, "softmax_blocks", options, hasShorterResults ? 1 : 0);
    if (blocks == 0) return;
    const int made = draft.apply(steps::SplitSoftmax{draft.nameOf(id), terms / blocks});
    if (blocks > 1) draft.softmaxShares = made;
    return;
  }
}

void tileSoftmaxShares(Draft& draft) {
  // Every common height of a register tile divides it.
  constexpr int64_t kRowUnit = 12;
  // The scores of a block and their powers take half of the cache.
  constexpr int64_t kBlocksInL2 = 4;
  const int id = draft.output();
  if (id != draft.softmaxShares) return;
  const Stage& stage = draft.stage(id);
  const int rowAxis = stage.rank() - 2;
  const Stage& part = draft.stage(draft.program().producersOf(id)[0]);
  const int64_t bytes = stage.extent(rowAxis) * part.reduction.at(0) * info(stage.type.dtype).bytes;
  Loops blocks;
  for (int axis = 0; axis < rowAxis; ++axis) blocks.push_back({axis});
  blocks.push_back(chooseBlocks(draft, id, rowAxis, kRowUnit,
                                ceilDiv(kBlocksInL2 * bytes, draft.target.l2Bytes)));
  if (!draft.isNested()) parallelize(draft, id, blocks);
  draft.arrange(id, blocks + Loops{{rowAxis},
                                   {rowAxis + 1, draft.target.lanes, LoopKind::Peeled},
                                   {rowAxis + 1, 1, LoopKind::Vector}});
  draft.keptSite = {id, rowAxis, blocks.back().step};
}

}  // namespace hone
