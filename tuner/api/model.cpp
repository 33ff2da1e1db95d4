#include <filesystem>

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
  if (options.lastLogits) request.passConfig.push_back(fmt::format("{}=1", kLastLogits.name));
  return request;
}

}  // namespace

Listener listenerFor(const Hooks& hooks) {
  return {[&](const std::string& text) { callIfSet(hooks.onWarning, text); },
          [&](const std::string& text) { callIfSet(hooks.onNote, text); }};
}

std::string version() { return HONE_VERSION; }

Model load(const std::string& path, const LoadOptions& options, const Hooks& hooks) {
  return loadCustom(path, {}, options, {}, hooks);
}

Model loadCustom(const std::string& path, const OpenFiles& given, const LoadOptions& options,
                 CustomOperators custom, const Hooks& hooks) {
  ImportOptions import{options.inputShapes, {},
                       options.state,       options.keepVariables,
                       std::nullopt,        options.inputValues,
                       options.outputNames, options.signature,
                       std::move(custom),   copiesOf(given)};
  if (options.maxExtent != 0) import.maxExtent = options.maxExtent;
  for (const auto& [name, range] : options.dims) import.dimensions[name] = {range.min, range.max};
  for (const auto& [name, shape] : options.inputShapes)
    withContext("the shape of " + name, [&shape = shape] { checkShape(shape); });
  Model::State state{readModel(path, "", import, listenerFor(hooks))};
  // The paths of open files will name others once these are closed.
  if (!given.empty()) state.source.dataFiles.clear();
  state.files = state.source.dataFiles;
  if (given.empty()) state.files.push_back(path);
  for (std::string& file : state.files) file = std::filesystem::absolute(file);
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

Session openSession(const Model& model, const BuildOptions& options, const Hooks& hooks) {
  const auto poll = [&](std::string_view, bool, const IrModule&) { callIfSet(hooks.poll); };
  return {model.state->source, {requestFrom(options), listenerFor(hooks), poll}};
}

std::vector<Task> extractTasks(const Model& model, const BuildOptions& options,
                               const Hooks& hooks) {
  return tasksIn(openSession(model, options, hooks));
}

std::vector<Task> tasksIn(Session opened) {
  const auto session = std::make_shared<const Session>(std::move(opened));
  std::vector<Task> tasks;
  for (const hone::Task& task : session->tasks())
    tasks.emplace_back(std::make_shared<const Task::State>(Task::State{task, session}));
  return tasks;
}

std::string Task::name() const { return state->task.workload.name; }
std::string Task::workloadKey() const { return state->task.workload.key; }
std::string Task::target() const { return print(state->session->target()); }
int Task::weight() const { return state->task.weight; }
double Task::flops() const { return state->task.workload.flops; }

}  // namespace hone::v1
