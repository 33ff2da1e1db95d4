#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/object.h"
#include "compiler/graph/ir_module.h"
#include "compiler/runtime/executor.h"
#include "compiler/runtime/package.h"

namespace hone {

struct PlannedCall {
  int kernel = 0;
  std::vector<hone_operand> operands;
  int64_t scratch = 0;
  int64_t own = 0;       ///< Without threads, their scratch is in the workspace too.
  std::string external;  ///< The symbol that is called instead of a kernel.
};

/// All that the executor needs to know of a model.
struct ModelPlan {
  std::vector<const CompiledKernel*> kernels;
  std::vector<PlannedCall> calls;
  int64_t constantBytes = 0;
  std::string paramsHeader;
  int64_t workspaceAlignment = 0;
  int64_t constantAlignment = 0;
};

/// Where a build collects the constants, after the header of a parameter file.
constexpr const char* kConstantsFile = "constants.bin";

/// What the symbols of a module's kernels start with, so that several modules link together.
inline std::string symbolPrefix(const std::string& module) { return "hone_" + module + "_"; }

/// A definition of HONE_LINKED_CONSTANTS that has the assembler include that file.
std::string linkedConstants(const ModelPlan& plan, const Target& target);

/// For the executor with threads: the plan as tables, and the functions of mod.h.
std::string modelSource(const ModelPlan& plan, const Manifest& manifest, const Target& target);

/// mod.h
std::string modelHeader(const Manifest& manifest);

}  // namespace hone
