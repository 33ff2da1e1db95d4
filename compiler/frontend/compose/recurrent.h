#pragma once

// Recurrent layers, unrolled over time. All steps are the same functions, so they tune as one.
// Where the time varies, they are a loop.

#include "compiler/ops/value.h"

namespace hone {

using Activation = std::function<Value(const Value&)>;

/// The next state, from one step of the sequence and the state before. Its first part is the
/// output.
using Cell = std::function<Values(const Value& input, const Values& state)>;

/// Swaps the batch and the time of a sequence, unless `isAlready`. It is its own inverse.
inline Value timeFirst(const Value& x, bool isAlready) {
  return x.transpose(isAlready ? Shape{0, 1, 2} : Shape{1, 0, 2});
}

/// Runs `cell` over `inputs`, which are `[time, batch, features]`. Returns the outputs, stacked
/// over time, and then the last state. Past its length, if there are `lengths`, a sequence keeps
/// its state and puts out zeros.
Values unroll(const Cell& cell, const Value& inputs, Values state, bool reverse,
              const Value& lengths = {});

/// Its state is the output and the memory. Its input has been through the input weights and bias.
struct LstmCell {
  Values operator()(const Value& input, const Values& state) const;

  Value recurrence;  ///< `[output, 4 * hidden]`, for the input, output, forget and cell gates.
  Values peepholes;  ///< None, or those of the first three gates.
  Activation gate;
  Activation candidate;
  Activation output;
  bool coupled = false;    ///< The forget gate is one minus the input gate.
  double memoryLimit = 0;  ///< Clips the memory, unless it is 0.
};

}  // namespace hone
