#pragma once

#include <array>

#include "compiler/loops/scalar_op.h"
#include "compiler/support/tensor.h"

namespace hone {

/// The interpreter evaluates a run of points along one axis at a time, which amortizes its walk.
constexpr int kRunLength = 256;

/// A float of any width is a double. A uint64 keeps its bits in an int64.
struct Run {
  std::array<double, kRunLength> reals;
  std::array<int64_t, kRunLength> integers;
};

struct Signature {
  DType first;
  DType last;
  DType result;
};

/// `out = op(a, b)` for the first `length` points: the reference semantics of all but Select.
void applyOp(ScalarOp op, Signature types, const Run& a, const Run& b, Run& out, int length);

int64_t wrapTo(DType type, uint64_t bits);

}  // namespace hone
