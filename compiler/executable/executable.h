#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/object.h"
#include "compiler/executable/run_values.h"
#include "compiler/executable/state_places.h"
#include "compiler/graph/interface.h"
#include "compiler/schedule/schedule.h"

namespace hone {

struct ExecutableCall {
  NodeId node = kNoNode;
  int kernel = 0;  ///< A position in the executable's kernels, unless the call is external.
  std::vector<hone_operand> operands;
  hone_operand scratch{};  ///< That all jobs share.
  int64_t own =
      0;  ///< The offset in the workspace of a job's own scratch, where the executable holds that.
  std::string external;  ///< The symbol that is called instead of a kernel.
  int jobs = 0;          ///< These three are as in a hone_call.
  int choice = 0;
  int bucket = 0;
  int jump = 0;  ///< The call that follows if this one asks for a jump.
  int checkpoint = 0;
  hone_option option{};
  FunctionRef function;  ///< The bucket that its kernel is of.
};

/// A check, a routine or a control, which runs as a call of a generated C function.
struct HostStep {
  std::string symbol;
  Node node;
  DType operandType = DType::Bool;  ///< Of its first operand.
  Dims sizes;  ///< The numbers that it needs. If they vary, its last operand holds them.
};

/// All that the executor needs to know of a model, for one variant of the target.
struct Executable {
  std::string cpu;
  std::vector<const CompiledKernel*> kernels;  ///< In the order of their first calls.
  std::vector<ExecutableCall> calls;
  std::vector<HostStep> steps;
  std::vector<std::optional<Symbol>> checkpoints;  ///< What each sets, unless it is a branch.
  std::vector<std::string> features;               ///< That a CPU needs to run it.
  int64_t workspaceBytes = 0;
  int workspaceEnd = 0;  ///< As in a hone_executable.
  int64_t constantBytes = 0;
  std::vector<StoredConstant> constants;
  std::string paramsHeader;
  uint64_t paramsChecksum = 0;  ///< Of the header and the constants.
  int64_t workspaceAlignment = 0;
  int64_t constantAlignment = 0;
  Interface interface;
  StatePlaces states;
  RunValues values;
};

/// The code of a fused function, and the schedule that says how its constants are laid out.
struct ScheduledKernel {
  Schedule schedule;
  std::vector<int> arguments;  ///< The stage that each argument of the code holds.
  CompiledKernel compiled;
  std::vector<int> overwritable;  ///< The stages whose memory the output may take.
};

/// Returns one object for equal buckets of a function. The executable points into it.
using KernelSource = std::function<const ScheduledKernel&(const Graph& bucket)>;

struct VariantKernels {
  Target target;
  KernelSource kernelFor;
};

/// The calls of which a run takes one in the place of a call; see runtime/sites.h.
struct Switch {
  int site = 0;               ///< From 0 on. Calls may share one.
  std::vector<Node> options;  ///< They may read further constants and caches, but nothing else.
};

/// What sets apart a package that is built to be measured.
struct Instrumentation {
  std::vector<Point> runs;  ///< Unless it is empty, only these are fast, and the build is quicker.
  std::map<NodeId, Switch> switches;
  std::function<void(NodeId)> onNode = [](NodeId) {};  ///< Called before each is built.
};

struct ExecutableOptions {
  const UnnamedFile& params;   ///< Receives the packed constants.
  std::string externalPrefix;  ///< What the symbols of external calls start with.
  /// An entry point without threads keeps each job's own scratch in the workspace too.
  bool holdsOwnScratch = false;
  Instrumentation instrumentation;
};

/// Orders the calls of a fused graph and places its tensors, for each variant. The constants of all
/// go into one file.
std::vector<Executable> makeExecutables(const IrModule& module,
                                        const std::vector<VariantKernels>& variants,
                                        const ExecutableOptions& options);

}  // namespace hone
