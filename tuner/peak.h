#pragma once

#include "tuner/runner.h"

namespace hone {

/// A loop of independent multiply-adds on every thread, which no real kernel can outrun.
struct PeakKernel {
  RunnableKernel kernel;
  double flops = 0;
};

PeakKernel makePeakKernel(const Target& target);

/// FLOP/s of all the target's threads together. It replaces the library in `runner`.
double measurePeakFlops(const Target& target, Runner& runner);

}  // namespace hone
