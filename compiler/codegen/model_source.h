#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/object.h"
#include "compiler/runtime/executor.h"
#include "compiler/runtime/package.h"

namespace hone {

struct PlannedCall {
  int kernel = 0;
  std::vector<hone_operand> operands;
  int64_t scratch = 0;
};

/// All that the executor needs to know of a model.
struct ModelPlan {
  std::vector<const CompiledKernel*> kernels;
  std::vector<PlannedCall> calls;
  int64_t constantBytes = 0;
  std::string paramsHeader;
};

/// The name of the file whose constants mod.c includes, with link-params.
constexpr const char* kLinkedConstantsFile = "constants.bin";

/// mod.c: the plan as tables, and the entry points.
std::string modelSource(const ModelPlan& plan, const Manifest& manifest, const Target& target);

/// mod.h
std::string modelHeader(const Manifest& manifest);

}  // namespace hone
