#pragma once

#include <vector>

#include "compiler/loops/program.h"

namespace hone {

/// Moves each float that its type cannot hold exactly, to show how a program magnifies rounding.
/// Two jitters that differ only in their sign move every value in opposite directions.
struct Jitter {
  uint64_t seed = 0;
  double roundings = 0;  ///< The largest move, in rounding errors of the value's type.
};

/// The reference semantics of a Program, which shares nothing with scheduling or code generation.
/// It works in double precision with the C library's functions, and rounds once per stage.
///
/// Fills `values[root]` and the missing values that it depends on. `values` is indexed by stage.
void evaluateStage(const Program& program, int root, std::vector<Tensor>& values,
                   const Jitter& jitter = {});

/// A table of values for evaluateStage() that holds only `operands`. Some may be undefined.
std::vector<Tensor> bindOperands(const Program& program, const std::vector<Tensor>& operands);

Tensor interpret(const Program& program, const std::vector<Tensor>& operands);

}  // namespace hone
