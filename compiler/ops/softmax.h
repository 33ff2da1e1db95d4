#pragma once

#include <optional>

#include "compiler/loops/program.h"

namespace hone {

/// A softmax is `exp` times `scale`, which is the inverse of `sum`. No element of `exp` exceeds 1.
struct SoftmaxStages {
  int exp = 0;
  int sum = 0;
  int scale = 0;
};

/// Of the softmax along the last axis that `stage` is, or keeps.
std::optional<SoftmaxStages> softmaxBehind(const Program& program, int stage);

}  // namespace hone
