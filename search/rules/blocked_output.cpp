// A result that is stored in blocks of columns is scheduled as a plain one, and gets its layout
// last.
#include "search/rules/rules.h"

namespace hone {

void lookThroughBlocks(Draft& draft) {
  const int output = draft.program().output();
  const std::vector<int> views = draft.program().producersOf(output);
  const Stage& stage = draft.stage(output);
  if (stage.rank() != 3 || stage.reduces() || count(views) != 1 ||
      draft.builtStage(output).varies())
    return;
  const std::vector<int> sources = draft.program().producersOf(views[0]);
  if (count(sources) != 1 || !draft.stage(sources[0]).isComputed() ||
      draft.program().constantStages()[sources[0]])
    return;
  const steps::Inline inlining{draft.nameOf(views[0])};
  Schedule inlined = draft.schedule;
  if (!applyStep(inlined, inlining) ||
      !isOutputCopyOf(inlined.program, sources[0], {.block = stage.extent(2)}))
    return;
  draft.apply(inlining);
  draft.parts = {{sources[0], {{}, draft.stage(sources[0]).type.shape}}};
  draft.result = sources[0];
}

void writeBlocks(Draft& draft) {
  const int output = draft.program().output();
  if (draft.result != output)
    draft.apply(steps::WriteBlocked{draft.nameOf(draft.result), draft.stage(output).extent(2)});
}

}  // namespace hone
