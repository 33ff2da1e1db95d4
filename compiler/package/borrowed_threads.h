#pragma once

#include <functional>

#include "compiler/runtime/pool.h"

namespace hone {

/// While one of these lives, the modules that its thread runs use the threads of a host program,
/// whose own pool would otherwise spin against hone's.
class BorrowedThreads {
 public:
  /// Calls `work` with each number below `count`, side by side, and returns when all have ended.
  using ParallelFor = std::function<void(int count, const std::function<void(int)>& work)>;

  explicit BorrowedThreads(ParallelFor parallelFor);
  ~BorrowedThreads();
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;

 private:
  ParallelFor parallelFor_;
  const ParallelFor* outer_;
};

/// hone's own pool, except where threads are borrowed.
extern const hone_pool_functions kProcessPool;

}  // namespace hone
