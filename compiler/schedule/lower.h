#pragma once

#include "compiler/schedule/schedule.h"
#include "compiler/support/result.h"

namespace hone {

/// The loops of a schedule, or why it has none. Whatever lowers computes the program's result.
Result<Kernel> lower(const Schedule& schedule);

}  // namespace hone
