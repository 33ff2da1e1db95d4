#pragma once

#include "tuner/apply/apply_best.h"

namespace hone {

/// The text of a --dump-code that needs no build: relay, tir, ll, c or asm.
std::string dumpCode(const std::string& format, const PreparedModel& model,
                     const Coverage& coverage);

/// Which code generator each call goes to.
std::string describeOffloads(const PreparedModel& model);

}  // namespace hone
