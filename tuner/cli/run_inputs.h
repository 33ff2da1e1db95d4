// What the commands that run a package share.
#pragma once

#include "tuner/device/deployed_model.h"

namespace hone::cli {

std::unique_ptr<DeployedModel> loadPackage(const std::string& path, const std::string& runner);

/// How the inputs that no array gives are made.
struct Filling {
  std::string mode = "random";  ///< Or "zeros", "ones", or "plausible": only 0 and 1 as indices.
  bool isLongest = true;  ///< An open extent is the greatest of its range, or else its middle.
};

/// `path` is an .npz file, or empty.
std::vector<Tensor> inputsFor(const Manifest& manifest, const std::string& path,
                              const Filling& filling);

}  // namespace hone::cli
