// Primitives that change how a stage is computed, and leave the program as it is.
#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int kMostLoops = 64;

int findLoop(const Plan& plan, int axis, int64_t step) {
  const int position = plan.positionOf(axis, step);
  require(position >= 0, "there is no loop over axis {} with step {}", axis, step);
  return position;
}

}  // namespace

int splitLoop(const StepCall& step) {
  const Loop outer{step.number(0), step.number(1)};
  std::vector<Loop>& loops = step.plan().loops;
  findLoop(step.plan(), outer.axis, 1);
  require(outer.step > 1 && step.plan().positionOf(outer.axis, outer.step) < 0,
          "the step must be above 1, and new to the axis");
  require(count(loops) < kMostLoops, "a stage has at most {} loops", kMostLoops);
  const auto finer = [&](const Loop& loop) {
    return loop.axis == outer.axis && loop.step < outer.step;
  };
  loops.insert(std::ranges::find_if(loops, finer), outer);
  return step.id;
}

int reorderLoops(const StepCall& step) {
  const Plan& plan = step.plan();
  require(step.numbers.size() == 2 * plan.loops.size(), "the order must name every loop");
  std::vector<Loop> loops;
  for (int i = 0; i < count(step.numbers); i += 2) {
    const Loop& loop = plan.loops[findLoop(plan, step.number(i), step.number(i + 1))];
    for (const Loop& outer : loops) {
      require(outer.axis != loop.axis || outer.step > loop.step,
              "the loops of one axis must go from coarse to fine");
    }
    loops.push_back(loop);
  }
  step.plan().loops = std::move(loops);
  return step.id;
}

int markLoop(const StepCall& step, LoopKind kind) {
  Loop& loop = step.plan().loops[findLoop(step.plan(), step.number(0), step.number(1))];
  require(kind != LoopKind::Parallel || loop.axis < step.stage().rank(),
          "a reduction loop cannot be parallel; rfactor it first");
  loop.kind = kind;
  return step.id;
}

int computeAt(const StepCall& step) {
  require(step.stage().isComputed() && step.id != step.other &&
              contains(step.program().ancestors(step.other), step.id),
          "a stage can only be computed inside a stage that depends on it");
  findLoop(step.schedule.plans[step.other], step.number(0), step.number(1));
  step.plan().site = {step.other, step.number(0), step.number(1)};
  return step.id;
}

int setLayout(const StepCall& step) {
  constexpr int kLongestRun = 1024;
  const Layout layout{step.number(0), step.number(1), step.number(2)};
  require(step.stage().source != Stage::Source::Input && step.id != step.program().output(),
          "the caller fixes the layout of inputs and of the output");
  require(layout.position < step.stage().rank(), "the position is not an axis of the stage");
  require(layout.block <= kLongestRun && layout.padding <= kLongestRun,
          "blocks and padding are at most {} elements", kLongestRun);
  step.plan().layout = layout;
  return step.id;
}

int prefetchOperand(const StepCall& step) {
  require(step.stage().reduces() && contains(step.program().producersOf(step.id), step.other),
          "only a reduction prefetches, and only its own operands");
  require(step.number(0) > 0, "the number of rows must be above 0");
  step.plan().prefetched = step.other;
  step.plan().prefetchRows = step.number(0);
  return step.id;
}

int prefetchOwnTile(const StepCall& step) {
  require(step.stage().isComputed() && !step.stage().reduces(),
          "only an elementwise stage prefetches its tile");
  step.plan().prefetchesTile = true;
  return step.id;
}

}  // namespace hone
