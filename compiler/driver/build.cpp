#include "compiler/driver/build.h"

#include <tbb/parallel_for_each.h>

#include "compiler/codegen/c/c_compiler.h"
#include "compiler/ops/function_name.h"
#include "compiler/ops/op.h"
#include "compiler/ops/precision.h"
#include "compiler/package/package_members.h"
#include "compiler/schedule/lower.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Builds each distinct function of a model once, and numbers them as they are asked for.
class KernelBuilder {
 public:
  KernelBuilder(const Target& target, const TraceSource& traceFor, std::string prefix)
      : target_(target), traceFor_(traceFor), prefix_(std::move(prefix)) {}

  /// For the c target, the object is left to compileSources().
  const ScheduledKernel& build(const Graph& function) {
    const std::string text = canonicalText(function, TextDetail::Scalars);
    if (const auto found = kernels_.find(text); found != kernels_.end()) return found->second;
    const Program program = toProgram(function);
    const int number = count(kernels_);
    Schedule schedule = std::move(*replay(program, traceFor_(function)));
    const Kernel kernel = std::move(*lower(schedule));

    const std::string symbol = fmt::format("{}kernel{}", prefix_, number);
    ScheduledKernel built{std::move(schedule), kernel.arguments,
                          target_.isC() ? describeKernel(kernel, target_, symbol)
                                        : compileKernel(kernel, target_, symbol)};
    infos_.push_back({fmt::format("k{} {} {}", number, describeFunction(function),
                                  print(program[program.output()].type.shape)),
                      flopsOf(function)});
    return kernels_.emplace(text, std::move(built)).first->second;
  }

  const CallInfo& infoOf(int number) const { return infos_[number]; }

  /// On all cores, since a C compiler takes seconds where LLVM takes milliseconds.
  void compileSources() {
    std::vector<CompiledKernel*> pending;
    pending.reserve(kernels_.size());
    for (auto& [text, kernel] : kernels_) pending.push_back(&kernel.compiled);
    tbb::parallel_for_each(pending, [&](CompiledKernel* kernel) {
      kernel->object = compileC(kernel->source, target_);
    });
  }

 private:
  const Target& target_;
  const TraceSource& traceFor_;
  std::string prefix_;
  std::map<std::string, ScheduledKernel> kernels_;
  std::vector<CallInfo> infos_;
};

/// The part of a manifest that is known before anything is built.
Manifest describeInterface(const PreparedModel& model, const PackageOptions& options) {
  const IrModule& module = model.module;
  Manifest manifest{
      .module = options.moduleName,
      .triple = model.target.triple,
      .target = print(model.target),
      .executor = std::string(module.executor ? module.executor->kind().name : "graph"),
      .runtime = std::string(module.runtime ? module.runtime->kind().name : "cpp"),
      .linkParams = model.context[kFuseLinkParams] != 0,
      .tasks = options.tasks};
  const Graph& graph = module.graph;
  for (const NodeId id : graph.inputs())
    manifest.inputs.push_back({graph[id].name, graph[id].type});
  for (const Output& output : graph.outputs())
    manifest.outputs.push_back({output.name, {graph[output.node].type.dtype, output.shape}});
  return manifest;
}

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

BuiltPackage buildModel(const PreparedModel& model, const TraceSource& traceFor,
                        const PackageOptions& options, const std::string& folder) {
  checkModuleName(options.moduleName);
  const Graph& graph = model.module.graph;
  const Target& target = model.target;
  Manifest manifest = describeInterface(model, options);
  const std::string prefix = symbolPrefix(options.moduleName);

  KernelBuilder kernels(target, traceFor, prefix);
  const ModelPlan plan =
      planModel(graph, target, std::bind_front(&KernelBuilder::build, &kernels),
                {.constantsPath = folder + "/" + kConstantsFile,
                 .externalPrefix = prefix,
                 .holdsOwnScratch = manifest.runtime == "crt" || manifest.executor == "aot"});
  manifest.workspaceBytes = plan.workspaceBytes;
  for (const PlannedCall& call : plan.calls) {
    const Node& node = graph[call.node];
    const std::string name =
        node.kind == Node::Kind::Check ? "check " + quote(node.name) : node.name;
    manifest.calls.push_back(call.external.empty() ? kernels.infoOf(call.kernel) : CallInfo{name});
  }

  const bool isShared = options.format == PackageFormat::SharedLibrary;
  if (target.isC() && isShared) kernels.compileSources();
  const PlannedModel planned{model.module, target, plan, manifest, folder};
  BuiltPackage built{isShared ? writeSharedLibrary(planned) : writeModelLibrary(planned),
                     {std::string(RuntimeModule::kHost),
                      target.isC() ? RuntimeModule::kCSource : RuntimeModule::kLlvm,
                      target.isC() ? kernelSource(plan) : ""}};
  writeManifest(folder, manifest);
  built.members.emplace_back("mod.json");
  return built;
}

}  // namespace hone
