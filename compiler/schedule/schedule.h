#pragma once

#include <vector>

#include "compiler/loops/kernel.h"
#include "compiler/loops/program.h"

namespace hone {

/// Walks the current range of `axis` in pieces of `step`; a shorter last piece is peeled off.
/// Axis and step identify a loop within its stage.
struct Loop {
  int axis = 0;
  int64_t step = 1;
  LoopKind kind = LoopKind::Serial;
  bool sumsApart = false;  ///< Each iteration's sum starts from zero. Only lowering sets this.

  bool operator==(const Loop&) const = default;
};

/// The loop at the start of whose body a stage is computed.
struct Site {
  int stage = -1;
  int axis = 0;
  int64_t step = 1;

  bool isRoot() const { return stage < 0; }
};

/// How a stage's elements lie in memory; row-major by default.
struct Layout {
  int64_t block = 0;    ///< If not 0, the last axis is cut into blocks of this many elements,
  int position = 0;     ///< and the axis that counts the blocks moves here.
  int64_t padding = 0;  ///< Unused elements after each innermost run.

  auto operator<=>(const Layout&) const = default;
  Shape physicalShape(Shape shape) const;
  Dims physicalDims(Dims dims) const;
  Indices physicalIndices(Indices indices) const;
  Index offsetOf(Indices indices, const Shape& shape) const;
  Tensor applyTo(const Tensor& rowMajor) const;
};

/// How one stage is computed.
struct StageSchedule {
  std::vector<Loop> loops;  ///< Outermost first.
  Site site;
  Layout layout;
  int prefetched = -1;           ///< An operand whose next panel a reduction fetches ahead,
  int64_t prefetchRows = 1;      ///< spread over this many results.
  bool prefetchesTile = false;   ///< It fetches what it will touch before its producers run.
  int64_t prefetchAhead = 0;     ///< If positive, it fetches its inputs this many elements ahead.
  bool prefetchesBatch = false;  ///< It fetches the inputs of the next matrix, row by row.
  bool masksTail = false;        ///< A vector that its axis cuts short is masked.

  int positionOf(int axis, int64_t step) const;  ///< -1 if there is no such loop.
};

/// One loop per axis, in order, at the root.
StageSchedule plainSchedule(const Stage& stage);

/// A program and a loop nest for each of its stages.
struct Schedule {
  explicit Schedule(Program source);

  /// Gives plain loops to each stage that was added since the last call.
  void scheduleNewStages();

  Program program;
  std::vector<StageSchedule> nests;
};

}  // namespace hone
