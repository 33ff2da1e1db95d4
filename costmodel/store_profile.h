#pragma once

#include <vector>

#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace hone {

/// How one store uses a core. A tile is one pass through the unrolled and vector loops around it.
struct StoreProfile {
  double tiles = 0;  ///< How many run in all.
  double cyclesPerTile = 0;
  double flops = 0;  ///< Of all tiles.

  // The vector instructions of a tile, by kind.
  double operations = 0;
  double loads = 0;
  double stores = 0;
  double broadcasts = 0;
  double gathers = 0;

  double accumulators = 0;
  double registerPressure = 0;  ///< Live vectors over the target's registers.
  double laneUse = 0;           ///< The share of the lanes that hold results.
  double reductionUnroll = 1;   ///< The terms that a tile adds to each accumulator.
  double conditions = 0;
  double divisions = 0;  ///< Index quotients and remainders that the innermost loop recomputes.

  double innerTrips = 1;        ///< Of the innermost real loop.
  double reductionTrips = 1;    ///< Of the loops that keep the accumulators.
  double innerStrideBytes = 0;  ///< The longest step of a load in the innermost real loop.
  double reductionBytes = 0;    ///< Read during those reduction loops.
  double reusedBytes = 0;       ///< The part of that which the next loop out reads again.
  double writeStrideBytes = 0;  ///< The step of the store in the innermost real loop.
  double setConflicts = 0;      ///< Rows of a tile that lie a multiple of 4 KiB apart.

  double cycles() const { return tiles * cyclesPerTile; }
};

std::vector<StoreProfile> profileStores(const Kernel& kernel, const Block& phase,
                                        const Target& target);

}  // namespace hone
