#pragma once

#include "database/records.h"

namespace hone {

/// An SVG of the sum of kernels against tuning time, over the jobs one after another. Empty if no
/// job has measured every task.
std::string latencyChart(const std::vector<Job>& jobs);

}  // namespace hone
