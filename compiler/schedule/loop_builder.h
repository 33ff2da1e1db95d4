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

struct TailStrategy {
  Rest rest = Rest::Open;
  int64_t maskedLanes =
      0;  ///< If not 0, what fills no vector this wide is masked, where it can be.
};

/// Turns one scheduled loop into statements. Unrolled and vector loops get static extents.
class LoopBuilder {
 public:
  using Body = std::function<Block()>;
  /// Calls a body for each piece of a tail, with the range narrowed to it.
  using Pieces = std::function<Block(const Body&)>;
  using TailBody = std::function<Block(const Pieces&)>;

  /// `program` receives the extents that the loops need.
  explicit LoopBuilder(Program& program) : program_(program) {}

  /// Calls `body` with `range` narrowed to one piece: once for the whole pieces, once for each
  /// length of a shorter last one, and once more for each part that peeling cuts off. Restores
  /// `range` afterwards. If there is a `tail`, it takes all that the whole pieces leave of an open
  /// range, as one open range.
  Block build(const Loop& loop, Range& range, TailStrategy strategy, const Body& body,
              const TailBody& tail = {});

  /// The variable of the loop that was opened last.
  int latestVar() const { return nextVar_ - 1; }

 private:
  class Splitter;

  Program& program_;
  int nextVar_ = kFirstLoopVar;
  int brokenMasks_ = 0;  ///< How often a range that was meant for a masked vector was cut up.
};

}  // namespace hone
