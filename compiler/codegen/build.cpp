#include "compiler/codegen/build.h"

#include <tbb/parallel_for_each.h>

#include <fstream>

#include "compiler/codegen/arena.h"
#include "compiler/codegen/linker.h"
#include "compiler/codegen/model_source.h"
#include "compiler/codegen/package_members.h"
#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/schedule/lower.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Streams constants to a file as they are packed, so that only one is in memory at a time.
class ConstantWriter {
 public:
  ConstantWriter(std::string path, int64_t alignment)
      : alignment_(alignment), path_(std::move(path)), file_(path_, std::ios::binary) {
    file_ << std::string(HONE_PARAMS_HEADER_BYTES, ' ');
  }

  /// Returns the tensor's offset. Equal contents are stored once.
  int64_t add(const Tensor& tensor) {
    const std::string_view bytes = tensor.bytes();
    const auto [entry, isNew] = offsets_.try_emplace(stableHash(bytes), size_);
    if (isNew) {
      const int64_t padded = roundUp(std::ssize(bytes), alignment_);
      file_ << bytes << std::string(padded - bytes.size(), '\0');
      size_ += padded;
      hashes_ += entry->first;
    }
    return entry->second;
  }

  void finish(ModelPlan& plan) {
    plan.constantBytes = size_;
    plan.paramsHeader = "hone params 1 " + stableHash(hashes_ + std::to_string(alignment_));
    plan.paramsHeader.resize(HONE_PARAMS_HEADER_BYTES, ' ');
    file_.seekp(0) << plan.paramsHeader;
    file_.close();
    if (!file_) fail("{}: cannot write: {}; set TMPDIR to a larger folder", path_, systemError());
  }

 private:
  int64_t alignment_;
  std::string path_;
  std::ofstream file_;
  std::map<std::string, int64_t> offsets_;
  std::string hashes_;
  int64_t size_ = 0;
};

struct BuiltFunction {
  int number = 0;
  Schedule schedule;
  std::vector<int> arguments;
  CompiledKernel compiled;
  CallInfo info;
};

class ModelBuilder {
 public:
  ModelBuilder(const Graph& graph, const Target& target, const TraceSource& traceFor,
               const BuildOptions& options, const std::string& folder)
      : graph_(graph),
        target_(target),
        traceFor_(traceFor),
        options_(options),
        constants_(folder + "/" + kConstantsFile, target.constantAlignment),
        workspace_(target.workspaceAlignment),
        usesLeft_(graph.useCounts()),
        places_(graph.size(), {HONE_WORKSPACE, 0}) {}

  /// The plan points into this object.
  ModelPlan plan(Manifest& manifest) {
    hasStaticEntry_ = manifest.runtime == "crt" || manifest.executor == "aot";
    for (const NodeId id : graph_.inputs()) {
      places_[id] = {HONE_INPUT, manifest.inputs.size()};
      manifest.inputs.push_back({graph_[id].name, graph_[id].type});
    }
    for (const Output& output : graph_.outputs()) {
      places_[output.node] = {HONE_OUTPUT, manifest.outputs.size()};
      manifest.outputs.push_back({output.name, {graph_[output.node].type.dtype, output.shape}});
    }
    ModelPlan plan{.workspaceAlignment = target_.workspaceAlignment,
                   .constantAlignment = target_.constantAlignment};
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].kind == Node::Kind::External) {
        plan.calls.push_back(planExternalCall(id));
        manifest.calls.push_back({graph_[id].name});
      }
      if (graph_[id].kind != Node::Kind::Call || graph_[id].type.elements() == 0) continue;
      const BuiltFunction& function = build(*graph_[id].function);
      if (function.number == count(plan.kernels)) plan.kernels.push_back(&function.compiled);
      plan.calls.push_back(planCall(id, function));
      manifest.calls.push_back(function.info);
    }
    if (target_.isC() && options_.format == PackageFormat::SharedLibrary) compileSources();
    constants_.finish(plan);
    manifest.workspaceBytes = workspace_.size();
    return plan;
  }

 private:
  /// On all cores, since a C compiler takes seconds where LLVM takes milliseconds.
  void compileSources() {
    std::vector<CompiledKernel*> kernels;
    kernels.reserve(functions_.size());
    for (auto& [text, function] : functions_) kernels.push_back(&function.compiled);
    tbb::parallel_for_each(kernels, [&](CompiledKernel* kernel) {
      kernel->object = compileC(kernel->source, target_);
    });
  }

  const BuiltFunction& build(const Graph& function) {
    const std::string text = canonicalText(function, TextDetail::Scalars);
    if (const auto found = functions_.find(text); found != functions_.end()) return found->second;
    const Program program = toProgram(function);
    const int number = count(functions_);
    Schedule schedule = std::move(*replay(program, traceFor_(function)));
    const Kernel kernel = std::move(*lower(schedule));

    const std::string symbol = fmt::format("{}kernel{}", symbolPrefix(options_.moduleName), number);
    BuiltFunction built{number,
                        std::move(schedule),
                        kernel.arguments,
                        (target_.isC() ? describeKernel : compileKernel)(kernel, target_, symbol),
                        {fmt::format("k{} {} {}", number, describeFunction(function),
                                     print(program[program.output()].type.shape)),
                         program.flops()}};
    return functions_.emplace(text, std::move(built)).first->second;
  }

  PlannedCall planCall(NodeId id, const BuiltFunction& function) {
    const Node& node = graph_[id];
    const Program& program = function.schedule.program;
    std::vector<Tensor> passed;
    std::vector<NodeId> activations;
    for (const NodeId input : node.inputs) {
      passed.push_back(graph_[input].data);
      if (!graph_[input].isConstant()) activations.push_back(input);
    }
    std::vector<Tensor> values = bindOperands(program, operandsOf(*node.function, passed));
    std::vector<int> inputStages = program.operands();
    std::erase_if(inputStages,
                  [&](int stage) { return program[stage].source != Stage::Source::Input; });

    PlannedCall call = allocateFor(id, function.compiled.sharedBytes,
                                   hasStaticEntry_ ? function.compiled.privateBytes : 0);
    call.kernel = function.number;
    for (const int stage : function.arguments) {
      if (stage == program.output()) {
        call.operands.push_back(places_[id]);
      } else if (const auto input = std::ranges::find(inputStages, stage);
                 input != inputStages.end()) {
        call.operands.push_back(places_[activations[input - inputStages.begin()]]);
      } else {
        evaluateStage(program, stage, values);
        const Tensor packed = function.schedule.plans[stage].layout.applyTo(values[stage]);
        call.operands.push_back({HONE_CONSTANT, static_cast<size_t>(constants_.add(packed))});
      }
    }
    releaseAfter(id, call);
    return call;
  }

  PlannedCall planExternalCall(NodeId id) {
    const Node& node = graph_[id];
    PlannedCall call = allocateFor(id, node.attrs.at("scratch")[0], 0);
    call.external = symbolPrefix(options_.moduleName) + node.name;
    for (const NodeId input : node.inputs) {
      call.operands.push_back(
          graph_[input].isConstant()
              ? hone_operand{HONE_CONSTANT, static_cast<size_t>(constants_.add(graph_[input].data))}
              : places_[input]);
    }
    call.operands.push_back(places_[id]);
    releaseAfter(id, call);
    return call;
  }

  PlannedCall allocateFor(NodeId id, int64_t sharedBytes, int64_t ownBytes) {
    if (places_[id].space == HONE_WORKSPACE)
      places_[id].at = workspace_.allocate(graph_[id].type.bytes());
    const int64_t scratch = workspace_.allocate(sharedBytes + ownBytes);
    return {.scratch = scratch, .own = scratch + sharedBytes};
  }

  void releaseAfter(NodeId id, const PlannedCall& call) {
    workspace_.release(call.scratch);
    for (const NodeId input : graph_[id].inputs) {
      const bool isHeld = !graph_[input].isConstant() && graph_[input].type.elements() > 0 &&
                          places_[input].space == HONE_WORKSPACE;
      if (--usesLeft_[input] == 0 && isHeld)
        workspace_.release(static_cast<int64_t>(places_[input].at));
    }
  }

  const Graph& graph_;
  const Target& target_;
  const TraceSource& traceFor_;
  const BuildOptions& options_;
  bool hasStaticEntry_ = false;
  ConstantWriter constants_;
  Arena workspace_;
  std::vector<int> usesLeft_;
  std::vector<hone_operand> places_;
  std::map<std::string, BuiltFunction> functions_;
};

}  // namespace

void checkModuleName(const std::string& name) {
  constexpr size_t kLongest = 128;

  require(
      isCName(name) && name.size() <= kLongest,
      "--module-name: {} cannot be part of a C name; use up to {} letters, digits and underscores",
      quote(name), kLongest);
  require(!contains(split("executor feature pool static", " "), name),
          "--module-name: the runtime's own functions start with hone_{}_; choose another name",
          name);
}

std::string describeFunction(const Graph& function) {
  constexpr size_t kMostNames = 5;
  const bool isChain = std::ranges::count(function.nodes(), "keep", &Node::op) > 0;
  std::vector<std::string> names;
  for (const Node& node : function.nodes()) {
    if (node.kind != Node::Kind::Operator || isView(node)) continue;
    const bool isHeavy = findOp(node.op).fusion == Fusion::Heavy;
    if (!isChain || isHeavy)
      names.insert(isHeavy && !isChain ? names.begin() : names.end(), node.op);
  }
  if (isChain) return join(names, ">");
  if (names.empty()) return function.nodes().back().op;
  if (names.size() > kMostNames) {
    names[kMostNames - 1] = fmt::format("{}more", names.size() - kMostNames + 1);
    names.resize(kMostNames);
  }
  return join(names, "+");
}

BuiltPackage buildModel(const IrModule& module, const PassContext& context, const Target& target,
                        const TraceSource& traceFor, const BuildOptions& options,
                        const std::string& folder) {
  checkModuleName(options.moduleName);
  Manifest manifest{
      .module = options.moduleName,
      .triple = target.triple,
      .target = print(target),
      .executor = std::string(module.executor ? module.executor->kind().name : "graph"),
      .runtime = std::string(module.runtime ? module.runtime->kind().name : "cpp"),
      .linkParams = context[kFuseLinkParams] != 0,
      .tasks = options.tasks};
  ModelBuilder builder(module.graph, target, traceFor, options, folder);
  const ModelPlan plan = builder.plan(manifest);
  const auto write =
      options.format == PackageFormat::SharedLibrary ? writeSharedLibrary : writeModelLibrary;
  BuiltPackage built{write({module, target, plan, manifest, folder}),
                     {std::string(RuntimeModule::kHost),
                      target.isC() ? RuntimeModule::kCSource : RuntimeModule::kLlvm,
                      target.isC() ? kernelSource(plan) : ""}};
  writeManifest(folder, manifest);
  built.members.emplace_back("mod.json");
  return built;
}

}  // namespace hone
