#pragma once

#include "compiler/executable/arena.h"
#include "compiler/executable/run_values.h"
#include "compiler/runtime/executor.h"

namespace hone {

/// Places the tensors that live within one run.
///
/// With fixed extents each has an offset. Where they vary, tensors take turns in *slots*, and each
/// run lays those end to end at the sizes that it needs. So it touches only the start of the
/// workspace, however large the bounds are.
class Workspace {
 public:
  /// `values` is null for fixed extents.
  Workspace(int64_t alignment, RunValues* values)
      : arena_(alignment), alignment_(alignment), values_(values) {}

  hone_operand allocate(const Dim& bytes);
  void release(const hone_operand& place);

  /// Scratch has its full capacity, so where extents vary it lies after all the slots.
  hone_operand allocateScratch(int64_t bytes);
  void releaseScratch(const hone_operand& place);

  /// Returns the most bytes that any run needs.
  int64_t finish();
  /// The value that holds where the slots end. It is 0 for fixed extents.
  int end() const { return end_; }

 private:
  struct Slot {
    int start = 0;  ///< The value that holds its offset.
    Dims sizes;
    bool isFree = false;
  };

  Arena arena_;
  int64_t alignment_;
  RunValues* values_;
  std::vector<Slot> slots_;
  int64_t scratchBytes_ = 0;
  int end_ = 0;
};

}  // namespace hone
