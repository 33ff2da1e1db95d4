#pragma once

#include "database/records.h"
#include "tuner/job/model_timer.h"
#include "tuner/job/status.h"

namespace hone {

/// What a job achieved and what could achieve more, in a few lines without a final line break.
/// `times` are the whole model's; without them it gives `kernelSpeedup`. `canBeCheaper` says that
/// it has layers which an error budget would give other arithmetic.
std::string verdictOf(const TuneStatus& status, const std::vector<Milestone>& milestones,
                      const std::optional<PairedTimes>& times, double kernelSpeedup,
                      bool canBeCheaper);

}  // namespace hone
