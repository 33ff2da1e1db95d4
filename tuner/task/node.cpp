#include "tuner/task/node.h"

#include "tuner/measure/smoke_trial.h"

namespace hone {

std::optional<std::string> problemIn(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const WorkerUnreachable&) {
    throw;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  }
}

TuningNode::TuningNode(TuningBench bench)
    : bench_(std::move(bench)), outerStop_(bench_.runner.options().mustStop) {
  bench_.runner.options().mustStop = [this] { return outerStop_() || Clock::now() >= deadline_; };
}

TuningNode::~TuningNode() { bench_.runner.options().mustStop = std::move(outerStop_); }

Answer TuningNode::carryOut(const Order& order) try {
  deadline_ = secondsFromNow(order.secondsLeft);
  Answer answer;
  if (const std::optional<std::string> problem = problemIn([&] { answer = obey(order); })) {
    // If a trial that always works fails too, the fault is the node's and not the order's.
    bench_.runner.restart();
    runSmokeTrial(bench_.target, bench_.runner);
    return {.failure = *problem};
  }
  return answer;
} catch (const Stopped&) {
  return {.wasStopped = true};
}

Answer TuningNode::obey(const Order& order) {
  if (order.assignment) {
    tuners_.erase(order.task);
    tuners_.try_emplace(order.task, *order.assignment, bench_);
  }
  TaskTuner& tuner = tuners_.at(order.task);
  Answer answer;
  switch (order.duty) {
    case Duty::Start:
      answer = tuner.start(order.records);
      break;
    case Duty::Propose:
      answer.proposals = tuner.propose(order);
      break;
    case Duty::Measure:
      if (order.best) tuner.follow(*order.best);
      answer.trials = tuner.measure(order.proposals);
      break;
  }
  if (tuner.incumbent()) answer.demand = tuner.incumbent()->demand;
  answer.load = bench_.runner.workerLoad();
  return answer;
}

}  // namespace hone
