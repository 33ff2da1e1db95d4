#pragma once

#include <array>
#include <span>

#include "compiler/loops/kernel.h"

namespace hone {

/// The average change of `offset` per step of `var`, also through quotients and remainders.
int64_t averageStride(const Index& offset, Var var);

/// How many blocks of `granule` elements `offset` touches while `vars` run, the rest being fixed.
double distinctBlocks(const Index& offset, std::span<const Var> vars, int64_t granule);

/// For each buffer, the most bytes of it that any one statement of `kernel` touches in a run.
std::vector<double> touchedBytes(const Kernel& kernel);

/// The bytes that a run of `kernel` brings into a cache of each size, starting empty.
std::array<double, 2> cacheTraffic(const Kernel& kernel, std::array<double, 2> cacheBytes);

}  // namespace hone
