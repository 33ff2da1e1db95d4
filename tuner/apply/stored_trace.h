#pragma once

#include "search/space.h"

namespace hone {

/// The candidate of a trace from a file that anyone may have written. Each step must be legal, and
/// the result must not take absurdly more time or memory than `standard`, the default schedule.
Result<Candidate> replayStored(const SearchSpace& space, const std::string& trace,
                               const Candidate& standard);

}  // namespace hone
