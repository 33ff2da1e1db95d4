#pragma once

// A random number is a hash of its operator's seed, of the run and of its position. So it needs no
// sequence of steps, and is the same on any target and with any number of threads.

#include "compiler/graph/ir_module.h"
#include "compiler/ops/value.h"

namespace hone {

/// As the model states it. Without one, each model object has its own.
using Seed = std::optional<std::string>;

/// Float32 from 0 to below 1.
Value randomUniform(Builder& builder, const Dims& shape, const Seed& seed);
Value randomNormal(Builder& builder, const Dims& shape, const Seed& seed);

/// For each row of `logits`, the int64 classes of that many draws.
Value randomClasses(const Value& logits, const Dim& draws, const Seed& seed);

/// If the model has drawn any, makes states of their count and seed. Its outputs must be there.
void addRandomStates(Builder& builder, std::vector<State>& states);

}  // namespace hone
