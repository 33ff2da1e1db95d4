#include "compiler/driver/build.h"

#include <tbb/parallel_for_each.h>

#include <deque>

#include "compiler/ops/function_name.h"
#include "compiler/ops/op.h"
#include "compiler/ops/precision.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/package/package_members.h"
#include "compiler/package/static_source.h"
#include "compiler/schedule/lower.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Builds each distinct function of a model once, and numbers them as they are asked for.
class KernelBuilder {
 public:
  KernelBuilder(const Target& target, const TraceSource& traceFor, std::string prefix,
                const KernelCache* cache)
      : target_(target), traceFor_(traceFor), prefix_(std::move(prefix)), cache_(cache) {}

  /// The object may be left to finish().
  const ScheduledKernel& build(const Graph& bucket) {
    const ScheduledKernel*& known = byBucket_[canonicalText(bucket, TextDetail::Scalars)];
    if (known != nullptr) return *known;
    const Graph function = withUnitsFixed(bucket);
    const Trace trace{{}, traceFor_(bucket, target_).steps};
    // Neighbouring buckets often come to the same schedule.
    const std::string text = canonicalText(function, TextDetail::Scalars) + print(trace);
    if (!kernels_.contains(text)) add(text, bucket, std::move(*replay(toProgram(function), trace)));
    known = &kernels_.at(text);
    return *known;
  }

  const CallInfo& infoOf(int number) const { return infos_[number]; }

  /// Generates the code that is pending, on all cores.
  void finish() {
    tbb::parallel_for_each(pending_, [&](const Pending& one) {
      *one.code = cache_ != nullptr ? compileKernel(one.kernel, target_, prefix_, *cache_)
                                    : compileKernel(one.kernel, target_, one.symbol);
    });
    pending_.clear();
  }

 private:
  struct Pending {
    Kernel kernel;
    std::string symbol;
    CompiledKernel* code = nullptr;
  };

  void add(const std::string& text, const Graph& bucket, Schedule schedule) {
    // The caller gets its chance to cancel between batches.
    constexpr int kKernelsPerBatch = 8;
    const int number = count(kernels_);
    Kernel kernel = std::move(*lower(schedule));
    const std::string symbol = fmt::format("{}kernel{}", prefix_, number);
    ScheduledKernel& built =
        kernels_
            .emplace(text, ScheduledKernel{std::move(schedule), kernel.arguments,
                                           describeKernel(kernel, target_, symbol)})
            .first->second;
    // The C target declares its arguments `restrict`.
    for (int i = 0; i < count(kernel.arguments) && !target_.isC(); ++i) {
      if (canOverwrite(kernel, i)) built.overwritable.push_back(kernel.arguments[i]);
    }
    const Graph fixed = atItsPoint(bucket);
    // The arithmetic of a bucket differs from run to run.
    infos_.push_back(
        {fmt::format("k{} {} {}", number, describeFunction(fixed), print(fixed.outputs()[0].shape)),
         bucket.point.empty() ? flopsOf(fixed) : 0});
    pending_.push_back({std::move(kernel), symbol, &built.compiled});
    if (!target_.isC() && count(pending_) == kKernelsPerBatch) finish();
  }

  const Target& target_;
  const TraceSource& traceFor_;
  std::string prefix_;
  const KernelCache* cache_;
  std::map<std::string, ScheduledKernel> kernels_;
  std::map<std::string, const ScheduledKernel*> byBucket_;
  std::vector<CallInfo> infos_;
  std::vector<Pending> pending_;
};

std::string nameOfExternal(const Node& node) {
  if (node.kind == Node::Kind::Check) return "check " + quote(node.name);
  if (node.kind == Node::Kind::Routine) return node.op + " " + print(node.type.dims());
  return node.kind == Node::Kind::Control ? node.op : node.name;
}

/// The part of a manifest that is known before anything is built.
Manifest describeInterface(const PreparedModel& model, const PackageOptions& options) {
  const IrModule& module = model.module;
  Manifest manifest{
      .module = options.moduleName,
      .triple = model.target.triple,
      .target = print(model.allTargets()[0]),
      .executor = std::string(module.executor ? module.executor->kind().name : "graph"),
      .runtime = std::string(module.runtime ? module.runtime->kind().name : "cpp"),
      .linkParams = model.context[kFuseLinkParams] != 0,
      .tasks = options.tasks};
  Interface interface = interfaceOf(module);
  manifest.inputs = std::move(interface.inputs);
  manifest.outputs = std::move(interface.outputs);
  manifest.dimensions = module.ranges.dimensions;
  const std::vector<NodeId> inputs = module.graph.inputs();
  for (const State& state : module.states)
    manifest.states.push_back(module.graph[inputs[state.input]].name);
  for (const Target& variant : model.variants) manifest.variants.push_back(variant.cpu);
  return manifest;
}

}  // namespace

void checkModuleName(const std::string& name) {
  constexpr size_t kLongest = 128;
  require(
      isCName(name) && name.size() <= kLongest,
      "--module-name: {} cannot be part of a C name; use up to {} letters, digits and underscores",
      quote(name), kLongest);
  require(!contains(split("executor feature static", " "), name),
          "--module-name: the runtime's own functions start with hone_{}_; choose another name",
          name);
}

BuiltPackage buildModel(const PreparedModel& model, const TraceSource& traceFor,
                        const PackageOptions& options) {
  checkModuleName(options.moduleName);
  const Graph& graph = model.module.graph;
  const std::vector<Target> targets = model.allTargets();
  const Target& target = targets[0];
  Manifest manifest = describeInterface(model, options);
  const std::string prefix = symbolPrefix(options.moduleName);

  const bool isShared = options.format == PackageFormat::SharedLibrary;
  const bool isStatic = manifest.runtime == "crt" || manifest.executor == "aot";
  std::optional<KernelCache> cache;
  if (options.cache && !isStatic && !target.isC()) cache.emplace(*options.cache);
  std::deque<KernelBuilder> builders;
  std::vector<VariantKernels> variants;
  for (const Target& variant : targets) {
    builders.emplace_back(
        variant, traceFor,
        builders.empty() ? prefix : fmt::format("{}variant{}_", prefix, builders.size()),
        cache ? &*cache : nullptr);
    variants.push_back({variant, std::bind_front(&KernelBuilder::build, &builders.back())});
  }
  const std::shared_ptr<const UnnamedFile> params = UnnamedFile::inTempFolder();
  const std::vector<Executable> executables =
      makeExecutables(model.module, variants,
                      {.params = *params,
                       .externalPrefix = prefix,
                       .holdsOwnScratch = isStatic,
                       .instrumentation = options.instrumentation});
  const Executable& executable = executables[0];
  manifest.workspaceBytes =
      isStatic ? staticWorkspaceBytes(executable)
               : std::ranges::max(executables, {}, &Executable::workspaceBytes).workspaceBytes;
  for (const ExecutableCall& call : executable.calls) {
    const Node& node = graph[call.node];
    manifest.calls.push_back(call.external.empty() ? builders[0].infoOf(call.kernel)
                                                   : CallInfo{nameOfExternal(node)});
  }

  for (KernelBuilder& builder : builders) {
    if (isShared || !target.isC()) builder.finish();
  }
  const PackageParts parts{model.module, target, executables, manifest, params};
  std::vector<PackageMember> members =
      isShared ? sharedLibraryMembers(parts) : modelLibraryMembers(parts);
  members.emplace_back("mod.json", print(manifest));
  return {{std::move(manifest), std::move(members)},
          {std::string(RuntimeModule::kHost),
           target.isC() ? RuntimeModule::kCSource : RuntimeModule::kLlvm,
           target.isC() ? kernelSource(executable) : ""},
          executable.calls,
          executable.constantBytes,
          executable.constants};
}

}  // namespace hone
