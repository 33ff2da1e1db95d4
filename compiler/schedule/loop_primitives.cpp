// Primitives that change how a stage is computed, and leave the program as it is.
#include "compiler/schedule/primitives.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int kMostLoops = 64;

int findLoop(const StageSchedule& nest, const LoopId& loop) {
  const int position = nest.positionOf(loop.axis, loop.step);
  require(position >= 0, "there is no loop over axis {} with step {}", loop.axis, loop.step);
  return position;
}

int markLoop(const Subject& subject, const LoopId& id, LoopKind kind) {
  Loop& loop = subject.nest().loops[findLoop(subject.nest(), id)];
  require(kind != LoopKind::Parallel || loop.axis < subject.stage().rank(),
          "a reduction loop cannot be parallel; rfactor it first");
  loop.kind = kind;
  return subject.id;
}

}  // namespace

int applyTo(const Subject& subject, const steps::Split& step) {
  const Loop outer{step.loop.axis, step.loop.step};
  std::vector<Loop>& loops = subject.nest().loops;
  findLoop(subject.nest(), {outer.axis, 1});
  require(outer.step > 1 && subject.nest().positionOf(outer.axis, outer.step) < 0,
          "the step must be above 1, and new to the axis");
  require(count(loops) < kMostLoops, "a stage has at most {} loops", kMostLoops);
  const auto finer = [&](const Loop& loop) {
    return loop.axis == outer.axis && loop.step < outer.step;
  };
  loops.insert(std::ranges::find_if(loops, finer), outer);
  return subject.id;
}

int applyTo(const Subject& subject, const steps::Reorder& step) {
  const StageSchedule& nest = subject.nest();
  require(step.loops.size() == nest.loops.size(), "the order must name every loop");
  std::vector<Loop> loops;
  for (const LoopId& id : step.loops) {
    const Loop& loop = nest.loops[findLoop(nest, id)];
    for (const Loop& outer : loops) {
      require(outer.axis != loop.axis || outer.step > loop.step,
              "the loops of one axis must go from coarse to fine");
    }
    loops.push_back(loop);
  }
  subject.nest().loops = std::move(loops);
  return subject.id;
}

int applyTo(const Subject& subject, const steps::Parallel& step) {
  return markLoop(subject, step.loop, LoopKind::Parallel);
}

int applyTo(const Subject& subject, const steps::Vectorize& step) {
  return markLoop(subject, step.loop, LoopKind::Vector);
}

int applyTo(const Subject& subject, const steps::Unroll& step) {
  return markLoop(subject, step.loop, LoopKind::Unrolled);
}

int applyTo(const Subject& subject, const steps::Peel& step) {
  return markLoop(subject, step.loop, LoopKind::Peeled);
}

int applyTo(const Subject& subject, const steps::ComputeAt& step) {
  const int host = stageNamed(subject.program(), step.host);
  require(subject.stage().isComputed() && subject.id != host &&
              contains(subject.program().ancestors(host), subject.id),
          "a stage can only be computed inside a stage that depends on it");
  findLoop(subject.schedule.nests[host], step.loop);
  subject.nest().site = {host, step.loop.axis, step.loop.step};
  return subject.id;
}

int applyTo(const Subject& subject, const steps::SetLayout& step) {
  constexpr int kLongestRun = 1024;
  const Layout& layout = step.layout;
  require(
      subject.stage().source != Stage::Source::Input && subject.id != subject.program().output(),
      "the caller fixes the layout of inputs and of the output");
  require(layout.position < subject.stage().rank(), "the position is not an axis of the stage");
  require(layout.block <= kLongestRun && layout.padding <= kLongestRun,
          "blocks and padding are at most {} elements", kLongestRun);
  subject.nest().layout = layout;
  return subject.id;
}

int applyTo(const Subject& subject, const steps::Prefetch& step) {
  const int operand = stageNamed(subject.program(), step.operand);
  require(subject.stage().reduces() && contains(subject.program().producersOf(subject.id), operand),
          "only a reduction prefetches, and only its own operands");
  require(step.rows > 0, "the number of rows must be above 0");
  subject.nest().prefetched = operand;
  subject.nest().prefetchRows = step.rows;
  return subject.id;
}

int applyTo(const Subject& subject, const steps::PrefetchTile&) {
  require(subject.stage().isComputed() && !subject.stage().reduces(),
          "only an elementwise stage prefetches its tile");
  subject.nest().prefetchesTile = true;
  return subject.id;
}

int applyTo(const Subject& subject, const steps::PrefetchBatch&) {
  require(subject.stage().isComputed() && subject.stage().rank() > 2,
          "only a computed stage of at least three axes prefetches a batch");
  subject.nest().prefetchesBatch = true;
  return subject.id;
}

int applyTo(const Subject& subject, const steps::MaskTail&) {
  require(subject.stage().isComputed(), "only a computed stage has a tail");
  subject.nest().masksTail = true;
  return subject.id;
}

int applyTo(const Subject& subject, const steps::PrefetchAhead& step) {
  require(subject.stage().isComputed() && !subject.stage().reduces() && step.elements > 0,
          "only an elementwise stage prefetches ahead, and by at least one element");
  subject.nest().prefetchAhead = step.elements;
  return subject.id;
}

}  // namespace hone
