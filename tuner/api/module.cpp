#include "tuner/api/module_state.h"
#include "tuner/api/state.h"
#include "tuner/session/outputs.h"

namespace hone::v1 {

namespace {

std::vector<TensorInfo> infosOf(const std::vector<NamedType>& tensors) {
  std::vector<TensorInfo> infos(tensors.size());
  std::ranges::transform(tensors, infos.begin(), [](const NamedType& tensor) {
    TensorInfo one{tensor.name, std::string(info(tensor.type.dtype).name)};
    for (const Dim& dim : tensor.type.dims())
      one.shape.push_back(dim.varies() ? -1 : dim.constant());
    return one;
  });
  return infos;
}

void report(const Coverage& coverage, bool hadDatabases, const Hooks& hooks) {
  for (const std::string& warning : coverage.warnings) callIfSet(hooks.onWarning, warning);
  const std::vector<int> misses = missesOf(coverage);
  if (misses.empty() || !hadDatabases) return callIfSet(hooks.onNote, summaryOf(coverage));
  const AppliedTask& costliest = coverage.tasks[misses[0]];
  callIfSet(hooks.onWarning, fmt::format("{}. The costliest miss is {}: {}", summaryOf(coverage),
                                         costliest.task.workload.name, costliest.miss.reason));
}

}  // namespace

Module compileCustom(const Model& model, const BuildOptions& build, const CompileOptions& options,
                     const std::map<std::string, std::string>& traces, const Hooks& hooks) {
  checkModuleName(options.moduleName);
  std::vector<hone::Database> databases = openDatabases(pathsOf(options.databases));
  const std::optional<ErrorBudget> budget =
      ErrorBudget::of(options.maxError, options.maxDivergence);
  const Session opened = openSession(model, build, hooks);
  const Session session = opened.withRecipeFrom(
      databases, budget, "Tune its tasks with this budget and with sample inputs",
      listenerFor(hooks));
  if (const std::string sentence = session.noteOnArithmetic(); !sentence.empty())
    callIfSet(budget ? hooks.onNote : hooks.onWarning, sentence);
  Coverage coverage = session.schedulesFrom(databases);
  imposeTraces(coverage, traces, session.target());
  if (options.requireTuned) requireFullCoverage(coverage, "Tune the model's tasks again");
  report(coverage, !databases.empty(), hooks);
  return Module(std::make_shared<Module::State>(
      session.build(coverage, options.moduleName, hooks.poll, Cache::ofUser()).package,
      model.state->files));
}

std::vector<TensorInfo> Module::inputs() const { return infosOf(state->shared.manifest().inputs); }
std::vector<TensorInfo> Module::outputs() const {
  return infosOf(state->shared.manifest().outputs);
}

void Module::run(std::span<const void* const> inputs, std::span<void* const> outputs) const {
  runShaped({}, inputs, outputs);
}

Shapes Module::runShaped(const Shapes& inputShapes, std::span<const void* const> inputs,
                         std::span<void* const> outputs) const {
  const Manifest& manifest = state->shared.manifest();
  require(inputs.size() == manifest.inputs.size() && outputs.size() == manifest.outputs.size(),
          "the model has {} inputs and {} outputs, not {} and {}", manifest.inputs.size(),
          manifest.outputs.size(), inputs.size(), outputs.size());
  Shapes filled;
  state->change(&SharedModule::run, [&](hone::Module& context) {
    context.run(inputShapes, inputs.data(), outputs.data());
    filled = context.resultShapes();
  });
  return filled;
}

Shapes Module::outputShapes(const Shapes& inputShapes) const {
  Shapes shapes;
  state->shared.use(state->carried,
                    [&](hone::Module& context) { shapes = context.outputShapes(inputShapes); });
  return shapes;
}

void Module::reset() const {
  state->change(&SharedModule::use, &hone::Module::reset);
  state->carried.runs = 0;
}

void Module::truncate(std::int64_t length) const {
  state->change(&SharedModule::use, [&](hone::Module& context) { context.truncate(length); });
}

std::string Module::variant() const {
  std::string cpu;
  state->shared.use(state->carried, [&](const hone::Module& context) { cpu = context.variant(); });
  return cpu;
}

void Module::save(const std::string& path) const {
  requireSeparateOutput(path, state->modelFiles);
  requireNoDatabase(path);
  writePackage(state->shared.package(), path);
}

Module compile(const Model& model, const BuildOptions& build, const CompileOptions& options,
               const Hooks& hooks) {
  return compileCustom(model, build, options, {}, hooks);
}

Module loadModule(const std::string& path) {
  return Module(std::make_shared<Module::State>(readPackage(path)));
}

}  // namespace hone::v1
