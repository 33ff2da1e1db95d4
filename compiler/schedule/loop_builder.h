#pragma once

#include <functional>

#include "compiler/schedule/regions.h"
#include "compiler/schedule/schedule.h"

namespace hone {

void append(Block& block, Block more);

/// Turns one scheduled loop into statements whose extents are all static.
class LoopBuilder {
 public:
  /// Calls `body` with `range` narrowed to one piece: once for the whole pieces, once for a shorter
  /// last one, and once more for each part that peeling cuts off. Restores `range` afterwards.
  Block build(const Loop& loop, Range& range, const std::function<Block()>& body);

  /// The variable of the loop that was opened last.
  int latestVar() const { return nextVar_ - 1; }

 private:
  int nextVar_ = kFirstLoopVar;
};

}  // namespace hone
