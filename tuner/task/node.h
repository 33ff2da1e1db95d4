#pragma once

#include "tuner/task/task_tuner.h"

namespace hone {

/// Carries out a job's orders with one runner. It holds nothing that the job cannot tell another.
class TuningNode {
 public:
  /// While this object lives, the bench's runner also stops when an order's time is up.
  explicit TuningNode(TuningBench bench);
  TuningNode(const TuningNode&) = delete;
  ~TuningNode();

  /// An order that fails gets an answer that says so. It throws only if the node cannot go on.
  Answer carryOut(const Order& order);

 private:
  Answer obey(const Order& order);

  TuningBench bench_;
  std::function<bool()> outerStop_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::map<int, TaskTuner> tuners_;
};

/// Runs `action`, and returns what went wrong in it, if anything did. What ends a whole job, which
/// is a stop or a worker that is gone, is thrown on.
std::optional<std::string> problemIn(const std::function<void()>& action);

}  // namespace hone
