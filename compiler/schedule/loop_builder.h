#pragma once

#include <functional>

#include "compiler/schedule/regions.h"
#include "compiler/schedule/schedule.h"

namespace hone {

void append(Block& block, Block more);

/// What the loop over an open range does with the rest that fills no whole step.
enum class Rest : uint8_t {
  Open,      ///< It stays open, for a later loop over the axis.
  Singly,    ///< A loop takes one position at a time.
  InHalves,  ///< There is code for each power of two, and a run takes those that add up to it.
  Exactly,   ///< There is code for each length, or for enough lengths that none is slow.
};

/// Turns one scheduled loop into statements. Unrolled and vector loops get static extents.
class LoopBuilder {
 public:
  using Body = std::function<Block()>;

  /// `program` receives the extents that the loops need.
  explicit LoopBuilder(Program& program) : program_(program) {}

  /// Calls `body` with `range` narrowed to one piece: once for the whole pieces, once for each
  /// length of a shorter last one, and once more for each part that peeling cuts off. Restores
  /// `range` afterwards.
  Block build(const Loop& loop, Range& range, Rest rest, const Body& body);

  /// The variable of the loop that was opened last.
  int latestVar() const { return nextVar_ - 1; }

 private:
  class Splitter;

  Program& program_;
  int nextVar_ = kFirstLoopVar;
};

}  // namespace hone
