#include "compiler/ops/precision.h"
#include "search/rules/rules.h"

namespace hone {

void alignRows(Draft& draft) {
  constexpr int64_t kShortestRow = 64;
  // Float32 products hide the cost of a load that spans two cache lines.
  if (!isNarrowed(draft.program())) return;
  for (const int id : draft.runningStages()) {
    const Stage& stage = draft.stage(id);
    const StageSchedule& nest = draft.schedule.nests[id];
    if (nest.site.isRoot() || nest.layout != Layout() || stage.rank() < 2) continue;
    const int64_t length = stage.type.shape.back();
    const int64_t gap = floorMod(-length, kCacheLineBytes / info(stage.type.dtype).bytes);
    if (length >= kShortestRow && gap > 0 && draft.flag(id, "aligned", true))
      draft.apply(steps::SetLayout{stage.name, {.padding = gap}});
  }
}

void maskTails(Draft& draft) {
  if (!draft.target.has("avx512bw") || draft.target.isC()) return;
  for (const int id : draft.runningStages()) {
    const Loops& loops = draft.schedule.nests[id].loops;
    if (!loops.empty() && loops.back().kind == LoopKind::Vector &&
        draft.varies(id, loops.back().axis))
      draft.apply(steps::MaskTail{draft.nameOf(id)});
  }
}

}  // namespace hone
