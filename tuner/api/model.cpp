#include "compiler/frontend/model.h"

#include <filesystem>

#include "compiler/support/process.h"
#include "tuner/api/state.h"

namespace hone::v1 {
namespace {

BuildRequest requestFrom(const BuildOptions& options) {
  require(options.optLevel >= 0 && options.optLevel <= 3, "the opt level is {}; use 0 to 3",
          options.optLevel);
  const auto setting = [](const std::string& flag, const std::string& text) {
    return withContext(flag, [&] {
      return text.empty() ? std::nullopt : std::optional(Setting::fromText(flag, text, flag));
    });
  };
  BuildRequest request{
      .targets = withContext("target", [&] { return parseTargets(options.target, "target"); }),
      .executor = setting("executor", options.executor),
      .runtime = setting("runtime", options.runtime),
      .optLevel = options.optLevel,
      .disabledPasses = options.disabledPasses,
      .compiler = options.crossCompiler};
  for (const auto& [name, value] : options.passConfig)
    request.passConfig.push_back(fmt::format("{}={}", name, value));
  return request;
}

}  // namespace

std::string version() { return HONE_VERSION; }

Model load(const std::string& path, const InputShapes& inputShapes, const Hooks& hooks) {
  for (const auto& [name, shape] : inputShapes)
    withContext("the shape of " + name, [&shape = shape] { checkShape(shape); });
  hone::Model model = loadModel(path, inputShapes);
  for (const std::string& warning : model.warnings)
    callIfSet(hooks.onWarning, fmt::format("{}: {}", path, warning));
  model.dataFiles.push_back(path);
  for (std::string& file : model.dataFiles) file = std::filesystem::absolute(file);
  return Model(std::make_shared<const Model::State>(
      Model::State{path, std::move(static_cast<IrModule&>(model)), model.dataFiles}));
}

Prepared prepare(const Model& model, const BuildOptions& options, const Hooks& hooks) {
  const Clock::time_point start = Clock::now();
  const Model::State& source = *model.state;
  BuildConfig config = configure(requestFrom(options), source.module);
  for (const std::string& notice : config.notices) callIfSet(hooks.onNote, notice);
  config.context.observer = [&](std::string_view, bool, const IrModule&) { callIfSet(hooks.poll); };
  PreparedModel prepared =
      withContext(source.path, [&] { return prepareModel(source.module, std::move(config)); });
  return {std::move(prepared), source.path, secondsSince(start)};
}

std::vector<Task> extractTasks(const Model& model, const BuildOptions& options,
                               const Hooks& hooks) {
  const auto source = std::make_shared<const Prepared>(prepare(model, options, hooks));
  std::vector<Task> tasks;
  for (hone::Task& task : tasksOf(source->model.module.graph))
    tasks.emplace_back(std::make_shared<const Task::State>(Task::State{std::move(task), source}));
  return tasks;
}

std::string Task::name() const { return state->task.workload.name; }
std::string Task::workloadKey() const { return state->task.workload.key; }
std::string Task::target() const { return print(state->source->model.target); }
int Task::weight() const { return state->task.weight; }
double Task::flops() const { return state->task.workload.flops; }

}  // namespace hone::v1
