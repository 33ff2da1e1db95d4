#pragma once

#include "compiler/graph/ir_module.h"

namespace hone::test {

/// A few random layers over `[batch, length, channels]`, with a second input of `other` positions.
/// The seed alone decides them, so the same model can be made with formulas and with numbers.
IrModule randomSequenceModel(uint64_t seed, const Dim& batch, const Dim& length, const Dim& other);

}  // namespace hone::test
