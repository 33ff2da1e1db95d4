#include "compiler/frontend/compose/recurrent.h"

#include "compiler/frontend/compose/loops.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

/// For a time axis that varies.
Values inLoop(const Cell& cell, const Value& inputs, const Values& state, bool reverse,
              const Value& lengths) {
  Loop loop{state, inputs.builder().extent(inputs.dim(0)), true};
  loop.body = [&](const Value& trip, const Values& before) {
    const Value time = reverse ? loop.limit - 1 - trip : trip;
    Values next = cell(rowAt(inputs, 0, time), before);
    next.push_back(next[0]);
    for (int part = 0; lengths && part < count(next); ++part) {
      const Value isLive = less(time, lengths.cast(DType::Int64).along(0, 2));
      next[part] =
          select(isLive, next[part], part < count(before) ? before[part] : next[part].like(0));
    }
    return next;
  };
  Values results = translateLoop(inputs.builder(), loop);
  results.insert(results.begin(), reverse ? results.back().reversed(0) : results.back());
  results.pop_back();
  return results;
}

}  // namespace

Values unroll(const Cell& cell, const Value& inputs, Values state, bool reverse,
              const Value& lengths) {
  if (inputs.dim(0).varies()) return inLoop(cell, inputs, state, reverse, lengths);
  Builder& builder = inputs.builder();
  const int64_t steps = inputs.extent(0);
  require(steps > 0 && steps <= kMostNodes, "cannot unroll a sequence of {} steps", steps);
  Value live;
  if (lengths) live = less(builder.iota(steps).along(0, 3), lengths.cast(DType::Int64).along(1, 3));
  if (live && live.isKnown() && !contains(live.tensor().bytes(), '\0')) live = {};
  Values outputs(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = reverse ? steps - 1 - i : i;
    // A slice would put the time into the function; this way it is an operand.
    const auto now = [&](const Value& sequence) {
      return sequence.op("gather_nd", {builder.integers({time})}, {{"batch_axes", {0}}});
    };
    Values next = cell(now(inputs), state);
    outputs[time] = live ? select(now(live), next[0], 0.0) : next[0];
    for (int part = 0; live && part < count(next); ++part)
      next[part] = select(now(live), next[part], state[part]);
    state = std::move(next);
  }
  state.insert(state.begin(), stack(outputs, 0));
  return state;
}

Values LstmCell::operator()(const Value& input, const Values& state) const {
  const Values gates = splitEvenly(state[0].op("matmul", {recurrence}) + input, -1, 4);
  const auto open = [&](int number, const Value& memory) {
    return gate(peepholes.empty() ? gates[number] : gates[number] + peepholes[number] * memory);
  };
  const Value admitted = open(0, state[1]);
  const Value kept = coupled ? 1 - admitted : open(2, state[1]);
  Value memory = kept * state[1];
  memory = memory + admitted * candidate(gates[3]);
  if (memoryLimit > 0) memory = clamp(memory, -memoryLimit, memoryLimit);
  const Value shown = open(1, memory);
  return {shown * output(memory), memory};
}

}  // namespace hone
