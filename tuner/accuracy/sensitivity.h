#pragma once

#include "tuner/accuracy/switchboard.h"

namespace hone {

/// For each option of each layer, the square of the error that it alone gives the model's result on
/// `sample`.
///
/// To run the rest of the model for each option would take too long. So only the coarsest of a
/// layer goes through it, which shows how much the model magnifies an error from there.
std::vector<std::vector<double>> variancesOn(const Sample& sample, const Switchboard& model,
                                             const std::vector<Layer>& layers,
                                             const std::function<void()>& poll);

}  // namespace hone
