#pragma once

#include <optional>

#include "compiler/loops/kernel.h"
#include "compiler/loops/micro_kernel.h"

namespace hone {

/// A vector loop that adds, to one row of sums, the dot products of one word of data with the words
/// of some columns, by a micro-kernel that its schedule has mapped it to.
struct MappedTerm {
  struct Place {
    int buffer = -1;
    Index offset;  ///< Of the first lane.

    bool operator==(const Place&) const = default;
  };

  const MicroKernel* kernel = nullptr;
  int64_t lanes = 0;
  Place sums;  ///< At a constant offset.
  Place data;
  Place weights;
};

/// Nothing for any other statement, or if the target lacks the instruction. A term that is mapped
/// still means the same lane by lane, so it can always be emitted as any other store is.
std::optional<MappedTerm> mappedTermOf(const Stmt& stmt, const Target& target);

}  // namespace hone
