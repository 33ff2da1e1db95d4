#pragma once

#include <string>

namespace hone {

/// What identifies a fused function across models and runs. Nothing in it covers a weight, or a
/// name from a model.
struct Workload {
  std::string key;           ///< The hash of `text` without the values of its scalars.
  std::string structureKey;  ///< The same with link-params on or off.
  std::string anchorKey;     ///< Of the heavy operators alone; empty without one.
  std::string name;          ///< Its operators, a space, and the shapes of the heavy one.
  std::string text;
  double flops = 0;
};

}  // namespace hone
