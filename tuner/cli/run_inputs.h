// What the commands that run a package share.
#pragma once

#include "tuner/device/deployed_model.h"

namespace hone::cli {

std::unique_ptr<DeployedModel> loadPackage(const std::string& path, const std::string& runner);

/// How the inputs that no array gives are made.
struct Filling {
  /// "random", "zeros", "ones", or "plausible": only 0 and 1 as indices. If it is empty, a file
  /// must have every input, and without a file all are random.
  std::string mode;
  bool isLongest = true;  ///< An open extent is the greatest of its range, or else its middle.
};

struct FirstRun {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// Runs the package at `packagePath` on the arrays of `inputsPath`, an .npz file, or empty.
FirstRun runOnInputs(DeployedModel& model, const std::string& packagePath,
                     const std::string& inputsPath, const Filling& filling);

}  // namespace hone::cli
