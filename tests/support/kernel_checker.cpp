#include "tests/support/kernel_checker.h"

#include <cstdlib>
#include <cstring>

#include "compiler/loops/interpreter.h"
#include "compiler/package/linker.h"
#include "compiler/schedule/stored_constants.h"
#include "compiler/support/text.h"

namespace hone::test {

Runner testRunner() {
  const char* command = std::getenv("HONE_TEST_RUNNER");
  return Runner({.command = command != nullptr ? command : ""});
}

Tensor runCandidate(const Candidate& candidate, const Target& target,
                    const std::vector<Tensor>& operands, Runner& runner) {
  if (target.isC() && !runner.options().isLocal()) {
    Runner here;
    return runCandidate(candidate, target, operands, here);
  }
  const Program& program = candidate.schedule.program;
  RunnableKernel kernel{compileKernel(candidate.kernel, target, "kernel"), {}, target.cores};
  std::vector<Tensor> values = bindOperands(program, operands);
  const TensorType& type = program[program.output()].type;
  values[program.output()] = Tensor(type, std::string(type.bytes(), '\x7e'));
  for (const int stage : candidate.kernel.arguments) {
    evaluateStage(program, stage, values);
    const Tensor packed =
        storedForm(program, stage, candidate.schedule.nests[stage].layout, values[stage]);
    kernel.arguments.push_back({std::to_string(stage) + stableHash(packed.bytes()) +
                                    (stage == program.output() ? "out" : ""),
                                [packed] { return Tensor(packed); }});
  }
  runner.load(linkKernels({&kernel.code}, target));
  return {type, runner.check(kernel, 20)};
}

void expectInterpreterResult(const Graph& function, const Target& target,
                             const std::vector<Candidate>& candidates, Runner& runner) {
  const std::vector<Tensor> inputs = randomInputs(function);
  const Tensor want = interpret(function, inputs)[0];
  for (const Candidate& candidate : candidates) {
    SCOPED_TRACE(print(function) + print(target) + "\n" + print(candidate.trace));
    EXPECT_NO_THROW({
      const Tensor got = runCandidate(candidate, target, operandsOf(function, inputs), runner);
      EXPECT_TRUE(isClose(got.reshaped(want.type().shape), want));
    });
  }
}

int seedCount(int usual) {
  const char* effort = std::getenv("HONE_TEST_EFFORT");
  return usual * static_cast<int>(parseInteger(effort != nullptr ? effort : "").value_or(1));
}

}  // namespace hone::test
