#pragma once

#include <optional>
#include <vector>

#include "compiler/loops/micro_kernel.h"
#include "compiler/loops/program.h"

namespace hone {

/// One load of a stage, seen as a walk through row-major memory.
struct Read {
  int tensor = -1;
  Indices indices;
  Index offset;
  bool conditional = false;  ///< Under a guard, a lookup or a pack.

  bool uses(int axis) const { return offset.uses(axis); }
  bool suitsVectors(int axis) const { return offset.stride(axis) == 0 || offset.stride(axis) == 1; }
};

/// In the order in which cache_read numbers them.
std::vector<Read> readsOf(const Program& program, int id);

/// The step in memory between the lanes of every aligned run of `width` elements along `axis`, if
/// it is constant. That can hold under a division too, as where a stage reads through a reshape.
std::optional<int64_t> strideInRuns(const Stage& stage, const Read& read, int axis, int64_t width);

/// Whether each such run is one vector in memory, or one element.
bool areRunsVectors(const Stage& stage, const std::vector<Read>& reads, int axis, int64_t width);

/// As the data of a pool does, and no operand of a matrix product.
bool variesWithEveryResult(const Stage& stage, const Read& read);

/// Whether `reader` has the shape of `producer`, and takes each of its elements at its own place.
bool readsElementForElement(const Program& program, int reader, int producer);

/// A divisor that some index applies to `axis` alone, or 1. Splitting by it removes the division.
int64_t divisorOf(const std::vector<Read>& reads, int axis);

/// Whether it sums products with weights that it shifts out of words first.
bool unpacksWeights(const Stage& stage);

/// Whether each of its terms is then the dot product of a whole run.
inline bool multipliesRuns(const Stage& stage) {
  return unpacksWeights(stage) && uses(stage.body, ScalarOp::DotQuads);
}

/// Whether its sums are mapped to the tile registers of AMX.
inline bool isInTiles(const Stage& stage) {
  const MicroKernel* kernel = stage.body->microKernel;
  return kernel != nullptr && kernel->emission == MicroKernel::Emission::InTiles;
}

/// The last spatial axis with more than one element, or -1.
int vectorAxisOf(const Stage& stage);

/// The conditions of all the stage's guards.
Bounds boundsOf(const Stage& stage);
bool isGuardedAlong(const Stage& stage, int axis);

/// Whether `axis` and the next could be one axis without putting a division into any index.
bool fusesFreely(const Program& program, int id, int axis);

}  // namespace hone
