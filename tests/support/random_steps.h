#pragma once

#include "compiler/schedule/trace.h"
#include "compiler/support/random.h"

namespace hone::test {

/// Adds whichever random steps lower, with no regard for what the search rules would do.
Trace randomTrace(const Program& program, Random& random, Trace trace = {});

}  // namespace hone::test
