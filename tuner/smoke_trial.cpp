#include "tuner/smoke_trial.h"

#include "compiler/ops/op.h"
#include "tuner/measurer.h"

namespace hone {

void requireMeasurable(const Target& target) {
  const std::string problem = whyHostCannotRun(target);
  require(problem.empty(),
          "--target: cannot time its code here, since {}; tune on a machine like the target",
          problem);
  require(
      target.cores <= usableCores(),
      "--target: num-cores is {}, but only {} can be used here, so timings would mislead; lower it",
      target.cores, usableCores());
}

void runSmokeTrial(const Target& target, int64_t workerMemoryBytes) {
  Graph function;
  const NodeId square = function.addInput("", {DType::Float32, {32, 32}});
  function.addOutput("", addOp(function, "matmul", {square, square}));
  const SearchSpace space(toProgram(function), target);
  withContext("the smoke trial failed", [&] {
    Runner runner(workerMemoryBytes);
    const Trial trial =
        Measurer(space, "smoke", runner, {}).measure({space.defaultCandidate()}).at(0);
    require(trial.confirmed,
            "{}; check --worker-memory, and that hone-worker is of the same release as hone",
            trial.detail);
  });
}

}  // namespace hone
