#pragma once

#include <string>

namespace hone {

/// What identifies a fused function across models and runs. No key covers a name or a weight.
struct Workload {
  std::string key;           ///< The hash of `text`.
  std::string structureKey;  ///< The same with link-params on or off.
  std::string anchorKey;     ///< Of the heavy operators alone; empty without one.
  std::string text;
  double flops = 0;
};

}  // namespace hone
