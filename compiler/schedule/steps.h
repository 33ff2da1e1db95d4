#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "compiler/loops/micro_kernel.h"
#include "compiler/schedule/schedule.h"

namespace hone {

/// Names one loop of a stage.
struct LoopId {
  int axis = 0;
  int64_t step = 1;

  bool operator==(const LoopId&) const = default;
};

/// Winograd's F(tile, taps) along one axis. F(1, 1) leaves the axis as it is.
struct FilterForm {
  int64_t tile = 1;
  int64_t taps = 1;

  bool operator==(const FilterForm&) const = default;
};

// A step is stored as its kName and then its fields().
namespace steps {

/// Adds a loop, just outside the finer ones of its axis.
struct Split {
  std::string stage;
  LoopId loop;

  static constexpr std::string_view kName = "split";
  static auto fields(auto& self) { return std::tie(self.stage, self.loop); }
};

/// Orders all the loops of a stage.
struct Reorder {
  std::string stage;
  std::vector<LoopId> loops;  ///< Outermost first.

  static constexpr std::string_view kName = "reorder";
  static auto fields(auto& self) { return std::tie(self.stage, self.loops); }
};

/// Makes jobs of the iterations of a spatial loop.
struct Parallel {
  std::string stage;
  LoopId loop;

  static constexpr std::string_view kName = "parallel";
  static auto fields(auto& self) { return std::tie(self.stage, self.loop); }
};

/// Makes the innermost loop one vector.
struct Vectorize {
  std::string stage;
  LoopId loop;

  static constexpr std::string_view kName = "vectorize";
  static auto fields(auto& self) { return std::tie(self.stage, self.loop); }
};

/// Repeats the body of a loop for each iteration.
struct Unroll {
  std::string stage;
  LoopId loop;

  static constexpr std::string_view kName = "unroll";
  static auto fields(auto& self) { return std::tie(self.stage, self.loop); }
};

/// Cuts a loop where its guards change, so that the pieces need no test.
struct Peel {
  std::string stage;
  LoopId loop;

  static constexpr std::string_view kName = "peel";
  static auto fields(auto& self) { return std::tie(self.stage, self.loop); }
};

/// Computes only what one iteration of a loop of `host` needs, inside that loop.
struct ComputeAt {
  std::string stage;
  std::string host;
  LoopId loop;

  static constexpr std::string_view kName = "compute_at";
  static auto fields(auto& self) { return std::tie(self.stage, self.host, self.loop); }
};

/// Sets how the stage's elements lie in memory.
struct SetLayout {
  std::string stage;
  Layout layout;

  static constexpr std::string_view kName = "layout";
  static auto fields(auto& self) { return std::tie(self.stage, self.layout); }
};

/// While a reduction reads one block of an operand's layout, fetches the next.
struct Prefetch {
  std::string stage;
  std::string operand;
  int64_t rows = 1;  ///< The results whose tiles share that work.

  static constexpr std::string_view kName = "prefetch";
  static auto fields(auto& self) { return std::tie(self.stage, self.operand, self.rows); }
};

/// Fetches the inputs and the output of a tile before its producers run.
struct PrefetchTile {
  std::string stage;

  static constexpr std::string_view kName = "prefetch_tile";
  static auto fields(auto& self) { return std::tie(self.stage); }
};

/// While an elementwise stage computes, it fetches its inputs further on, and the output where it
/// is.
struct PrefetchAhead {
  std::string stage;
  int64_t elements = 1;

  static constexpr std::string_view kName = "prefetch_ahead";
  static auto fields(auto& self) { return std::tie(self.stage, self.elements); }
};

/// With each of its rows, a stage fetches that row of the inputs for the next matrix of a batch, as
/// attention does for its next head. Rows and matrices are the axes before the last.
struct PrefetchBatch {
  std::string stage;

  static constexpr std::string_view kName = "prefetch_batch";
  static auto fields(auto& self) { return std::tie(self.stage); }
};

/// Where an axis that varies leaves part of a vector, one masked vector takes that part, rather
/// than a narrower one for each power of two.
struct MaskTail {
  std::string stage;

  static constexpr std::string_view kName = "mask_tail";
  static auto fields(auto& self) { return std::tie(self.stage); }
};

/// Substitutes a stage into its readers.
struct Inline {
  std::string stage;

  static constexpr std::string_view kName = "inline";
  static auto fields(auto& self) { return std::tie(self.stage); }
};

/// Merges a spatial axis with the next.
struct Fuse {
  std::string stage;
  int axis = 0;

  static constexpr std::string_view kName = "fuse";
  static auto fields(auto& self) { return std::tie(self.stage, self.axis); }
};

/// Reorders the spatial axes of a stage, and so its elements in memory.
struct Permute {
  std::string stage;
  std::vector<int> order;  ///< The old number of each axis.

  static constexpr std::string_view kName = "permute";
  static auto fields(auto& self) { return std::tie(self.stage, self.order); }
};

/// Makes a stage the output, where the output only copies it into blocks of columns.
struct WriteBlocked {
  std::string stage;
  int64_t block = 1;

  static constexpr std::string_view kName = "write_blocked";
  static auto fields(auto& self) { return std::tie(self.stage, self.block); }
};

/// Copies what one read of the stage touches into a new stage.
struct CacheRead {
  std::string stage;
  int read = 0;      ///< Its position in loadsOf().
  int lastAxis = 0;  ///< The axis of `stage` that becomes the copy's last.

  static constexpr std::string_view kName = "cache_read";
  static auto fields(auto& self) { return std::tie(self.stage, self.read, self.lastAxis); }
};

/// Computes into a new stage, and copies from that.
struct CacheWrite {
  std::string stage;

  static constexpr std::string_view kName = "cache_write";
  static auto fields(auto& self) { return std::tie(self.stage); }
};

/// Splits a reduction into interleaved partial results.
struct FactorReduction {
  std::string stage;
  int axis = 0;
  int64_t partials = 2;

  static constexpr std::string_view kName = "rfactor";
  static auto fields(auto& self) { return std::tie(self.stage, self.axis, self.partials); }
};

/// Cuts a reduction into consecutive shares, which become the first axis of a new stage.
struct ShareReduction {
  std::string stage;
  int axis = 0;
  int64_t terms = 1;  ///< Of one share, along that axis.

  static constexpr std::string_view kName = "rshare";
  static auto fields(auto& self) { return std::tie(self.stage, self.axis, self.terms); }
};

/// Rewrites a convolution into transforms and a batched product.
struct Winograd {
  std::string stage;
  bool keepsGrid =
      false;  ///< The tiles have the axes of the result, so that each of those may vary.
  std::vector<FilterForm> axes;

  static constexpr std::string_view kName = "winograd";
  static auto fields(auto& self) { return std::tie(self.stage, self.keepsGrid, self.axes); }
};

/// Rewrites a matrix product into sums of its quarters, and 7 products for each level.
struct Strassen {
  std::string stage;
  int levels = 1;
  int64_t run = 1;  ///< The columns alternate between the halves in runs of this many.

  static constexpr std::string_view kName = "strassen";
  static auto fields(auto& self) { return std::tie(self.stage, self.levels, self.run); }
};

/// Maps a sum of products of narrow factors to the micro-kernel of a form, and packs its terms into
/// words for that.
struct Dot {
  std::string stage;
  DotForm form;

  static constexpr std::string_view kName = "dot";
  static auto fields(auto& self) { return std::tie(self.stage, self.form); }
};

/// Multiplies the powers of a softmax in blocks of a row, and normalizes the result instead.
struct SplitSoftmax {
  std::string stage;  ///< The product.
  int64_t terms = 1;  ///< Of one block.

  static constexpr std::string_view kName = "split_softmax";
  static auto fields(auto& self) { return std::tie(self.stage, self.terms); }
};

/// Reduces a run of a pool's window at every position once, and then combines every few of those.
struct SplitWindow {
  std::string stage;
  int axis = 0;
  int64_t spacing = 2;  ///< Between the runs of one window. They overlap if it leaves a remainder.

  static constexpr std::string_view kName = "split_window";
  static auto fields(auto& self) { return std::tie(self.stage, self.axis, self.spacing); }
};

template <class T>
  requires requires { T::kName; }
bool operator==(const T& a, const T& b) {
  return T::fields(a) == T::fields(b);
}

}  // namespace steps

using Step =
    std::variant<steps::Split, steps::Reorder, steps::Parallel, steps::Vectorize, steps::Unroll,
                 steps::Peel, steps::ComputeAt, steps::SetLayout, steps::Prefetch,
                 steps::PrefetchTile, steps::Inline, steps::Fuse, steps::CacheRead,
                 steps::CacheWrite, steps::FactorReduction, steps::Winograd, steps::Dot,
                 steps::Strassen, steps::Permute, steps::ShareReduction, steps::WriteBlocked,
                 steps::SplitSoftmax, steps::PrefetchAhead, steps::SplitWindow,
                 steps::PrefetchBatch, steps::MaskTail>;

}  // namespace hone
