#pragma once

#include <set>

#include "tuner/accuracy/kernel_set.h"
#include "tuner/device/runner.h"
#include "tuner/measure/measurer.h"

namespace hone {

/// The options of one layer, the exact one first.
using Rivals = std::vector<const BuiltKernel*>;

/// The seconds of each rival, from timings in turn on the device. One that fails there takes for
/// ever.
std::map<Rivals, std::vector<double>> timeRivals(const std::set<Rivals>& layers,
                                                 const KernelSet& kernels, Runner& runner,
                                                 const Sampling& sampling);

/// The same without a device: from their records if all have one, and else from the estimate.
std::map<Rivals, std::vector<double>> recallRivals(const std::set<Rivals>& layers);

}  // namespace hone
