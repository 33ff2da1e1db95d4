#pragma once

#include "search/space.h"
#include "tests/support/graphs.h"
#include "tuner/device/runner.h"

namespace hone::test {

/// With the worker that HONE_TEST_RUNNER starts, such as one in an emulator, or else hone's own.
Runner testRunner();

/// Compiles and runs candidates of `function`, and expects the interpreter's result from each.
/// It shares neither its operands nor its comparison with the tuner.
void expectInterpreterResult(const Graph& function, const Target& target,
                             const std::vector<Candidate>& candidates, Runner& runner);

/// The result of `candidate` for `operands`.
Tensor runCandidate(const Candidate& candidate, const Target& target,
                    const std::vector<Tensor>& operands, Runner& runner);

/// How many seeds a property test takes: `usual`, times HONE_TEST_EFFORT for a longer hunt.
int seedCount(int usual);

}  // namespace hone::test
