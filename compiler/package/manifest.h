#pragma once

#include <string>
#include <vector>

#include "compiler/graph/interface.h"

namespace hone {

struct CallInfo {
  std::string name;
  double flops = 0;
};

/// The content of mod.json.
struct Manifest {
  std::string module;
  std::string triple;
  std::string target;
  std::string executor;
  std::string runtime;
  bool linkParams = false;
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  std::vector<Dimension> dimensions;  ///< Those that vary.
  std::vector<std::string> states;    ///< The names of the inputs that the model keeps itself.
  std::vector<std::string> variants;  ///< The CPUs that it has code for, if there are several.
  std::vector<CallInfo> calls;
  int64_t workspaceBytes = 0;
  std::string libraryHash;
  std::string paramsChecksum;  ///< Empty in a package that has none.
  std::string tasks = "[]";    ///< As JSON, what the maker of the package says of its schedules.
  std::string model;           ///< As JSON, what its model's file declares, if a session saved it.

  /// Whether it has other states than those of random numbers.
  bool keepsTensors() const {
    return std::ranges::any_of(states, [](const std::string& name) {
      return name != kRunCountState && name != kSeedState;
    });
  }
  bool hasDataDependentExtents() const {
    return !dimensions.empty() && dimensions.back().isDataDependent;
  }
};

std::string print(const Manifest& manifest);
Manifest parseManifest(std::string_view text);

}  // namespace hone
