#pragma once

#include <vector>

#include "compiler/loops/program.h"

namespace hone {

/// The reference semantics of a Program, which shares nothing with scheduling or code generation.
/// It works in double precision with the C library's functions, and rounds once per stage.
///
/// Fills `values[root]` and the missing values that it depends on. `values` is indexed by stage.
void evaluateStage(const Program& program, int root, std::vector<Tensor>& values);

/// A table of values for evaluateStage() that holds only `operands`. Some may be undefined.
std::vector<Tensor> bindOperands(const Program& program, const std::vector<Tensor>& operands);

Tensor interpret(const Program& program, const std::vector<Tensor>& operands);

}  // namespace hone
