#pragma once

#include "compiler/schedule/schedule.h"

namespace hone {

/// Adds and marks loops so that no float is the running total of very many terms, whose rounding
/// errors would add up. A schedule without such a sum stays as it is.
Schedule withBlockedSums(Schedule schedule);

}  // namespace hone
