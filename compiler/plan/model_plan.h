#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/object.h"
#include "compiler/graph/graph.h"
#include "compiler/ops/index_check.h"
#include "compiler/runtime/executor.h"
#include "compiler/schedule/schedule.h"

namespace hone {

struct PlannedCall {
  NodeId node = kNoNode;
  int kernel = 0;  ///< A position in the plan's kernels, unless the call is external.
  std::vector<hone_operand> operands;
  int64_t scratch = 0;   ///< The offset in the workspace of the scratch that all jobs share.
  int64_t own = 0;       ///< The same for a job's own scratch, where the plan holds that.
  std::string external;  ///< The symbol that is called instead of a kernel.
};

/// A Check node, which runs as an external call.
struct PlannedCheck {
  std::string symbol;
  std::string label;
  TensorType indices;
  IndexRange range;
};

/// All that the executor needs to know of a model.
struct ModelPlan {
  std::vector<const CompiledKernel*> kernels;  ///< In the order of their first calls.
  std::vector<PlannedCall> calls;
  std::vector<PlannedCheck> checks;
  std::vector<std::string> features;  ///< That a CPU needs to run it.
  int64_t workspaceBytes = 0;
  int64_t constantBytes = 0;
  std::string paramsHeader;
  uint64_t paramsChecksum = 0;  ///< Of the header and the constants.
  int64_t workspaceAlignment = 0;
  int64_t constantAlignment = 0;
};

/// The code of a fused function, and the schedule that says how its constants are laid out.
struct ScheduledKernel {
  Schedule schedule;
  std::vector<int> arguments;  ///< The stage that each argument of the code holds.
  CompiledKernel compiled;
};

/// Returns one object for equal functions. The plan points into it.
using KernelSource = std::function<const ScheduledKernel&(const Graph& function)>;

struct PlanOptions {
  std::string constantsPath;   ///< The file that receives the packed constants.
  std::string externalPrefix;  ///< What the symbols of external calls start with.
  /// An entry point without threads keeps each job's own scratch in the workspace too.
  bool holdsOwnScratch = false;
};

/// Orders the calls of a fused graph, places its tensors in one workspace, and packs its constants.
ModelPlan planModel(const Graph& graph, const Target& target, const KernelSource& kernelFor,
                    const PlanOptions& options);

}  // namespace hone
