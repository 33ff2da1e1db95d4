#pragma once

#include <string>
#include <vector>

#include "compiler/support/tensor.h"

namespace hone {

struct NamedType {
  std::string name;
  TensorType type;
};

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
  std::vector<CallInfo> calls;
  int64_t workspaceBytes = 0;
  std::string libraryHash;
  std::string paramsChecksum;  ///< Empty in a package of release 0.1.
  std::string tasks = "[]";    ///< As JSON, what the maker of the package says of its schedules.
};

void writeManifest(const std::string& folder, const Manifest& manifest);
Manifest readManifest(const std::string& folder);

}  // namespace hone
