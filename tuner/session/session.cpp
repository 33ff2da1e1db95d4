#include "tuner/session/session.h"

#include "compiler/frontend/model.h"
#include "compiler/ops/op.h"
#include "compiler/ops/precision.h"
#include "compiler/support/text.h"
#include "tuner/apply/carried_plan.h"
#include "tuner/session/extents.h"

namespace hone {

SourceModel readModel(const std::string& path, const std::string& format,
                      const ImportOptions& options, const Listener& listener) {
  const std::map<std::string, std::string> formats{
      {"onnx", "ONNX"}, {"tflite", "TFLite"}, {"relay", "hone IR"}};
  require(format.empty() || formats.contains(format),
          "--model-format {} is not supported; export the model to ONNX or TFLite",
          printable(format));
  const std::unique_ptr<ModelFile> file =
      openModel(path, options.copies.empty() ? "" : options.copies.at(""));
  Model model = withContext(path, [&] {
    require(format.empty() || file->summary().format.starts_with(formats.at(format)),
            "this is not {}; leave out --model-format", format);
    return importModel(std::move(*file), options);
  });
  for (const std::string& warning : model.warnings)
    listener.onWarning(fmt::format("{}: {}", path, warning));
  return {path, std::move(static_cast<IrModule&>(model)), std::move(model.dataFiles),
          printJson(extentsAsJson(options))};
}

Session::Session(SourceModel source, const SessionOptions& options)
    : path_(std::move(source.path)), extents_(std::move(source.extents)) {
  BuildConfig config = configure(options.build, source.module);
  for (const std::string& notice : config.notices) options.listener.onNote(notice);
  config.context.observer = options.onPass;
  fused_ =
      withContext(path_, [&] { return prepareModel(std::move(source.module), std::move(config)); });
  recipe_.choices = defaultGrouping(fused_);
  model_ = withContext(path_, [&] { return withRecipe(fused_, recipe_, options.onPass); });
  for (const Setting& codegen : model_.context.codegens) {
    const std::string name(codegen.kind().name);
    if (std::ranges::count(model_.module.modules, name, &RuntimeModule::name) > 0) continue;
    options.listener.onWarning(fmt::format(
        "{} takes no operator of {}; docs/embedded.md lists those that it takes", name, path_));
  }
  prepareSeconds_ = secondsSince(options.start);
  tasks_ = tasksOf(model_.module.graph);
}

Session Session::following(Recipe recipe, decltype(PassContext::observer) onPass) const {
  Session other = *this;
  other.recipe_ = std::move(recipe);
  if (other.recipe_.choices == recipe_.choices) return other;
  other.model_ =
      withContext(path_, [&] { return withRecipe(fused_, other.recipe_, std::move(onPass)); });
  other.tasks_ = tasksOf(other.model_.module.graph);
  return other;
}

Session Session::aimedAt(const Target& variant) const {
  Session other = *this;
  other.fused_.target = other.model_.target = variant;
  return other;
}

Session Session::withRecipeFrom(std::span<Database> databases,
                                const std::optional<ErrorBudget>& budget, const std::string& remedy,
                                const Listener& listener,
                                decltype(PassContext::observer) onPass) const {
  if (budget) checkErrorBudget(*budget, fused_);
  Result<Recipe> recipe =
      attempt([&] { return findRecipe(fused_, budget, databases, listener.onNote); });
  require(recipe || !budget, ErrorKind::NotTuned, "{}: {} needs a measured plan, but {}. {}", path_,
          budget.value_or(ErrorBudget()).flag(), recipe.reason(), remedy);
  return following(*recipe, std::move(onPass));
}

Session Session::withPlanOf(const Session& tuned, std::span<Database> databases) const {
  Recipe recipe = carryPlan(tuned.recipe_, tuned.fused_.module.graph, fused_.module.graph);
  recipe.choices.merge(
      findGrouping(withChoices(fused_, recipe.choices), structureKeyOf(fused_.module), databases));
  return following(std::move(recipe));
}

Session Session::narrowedTo(const Point& run) const {
  Session other = *this;
  other.instrumentation_.runs = {run};
  other.tasks_ = tasksToBuild(model_.module.graph, other.instrumentation_);
  return other;
}

Session Session::lockedBy(const LockFile& lock, const std::string& remedy, const Listener& listener,
                          const decltype(PassContext::observer)& onPass) const {
  lock.requireSettingsOf(fused_);
  const bool isMeasured = lock.recipe().evidence.has_value();
  Result<Session> locked = attempt([&] {
    if (isMeasured) lock.requirePlanOf(fused_);
    Session session = following(lock.recipe(), onPass);
    if (isMeasured) lock.requireKernelsOf(session.tasks_);
    return session;
  });
  require(locked || !isMeasured, ErrorKind::NotTuned, "{}: {}. {}", lock.path(), locked.reason(),
          remedy);
  if (locked || lock.isOfThisRelease()) return *locked;
  listener.onWarning(
      fmt::format("{}: its grouping no longer holds: {}", lock.path(), locked.reason()));
  return *this;
}

std::string Session::noteOnArithmetic() const {
  if (recipe_.evidence) return describe(recipe_);
  if (model_.context[kPrecision] == 0) return "";
  int products = 0;
  int narrow = 0;
  for (const Node& call : fused_.module.graph.nodes()) {
    if (call.kind != Node::Kind::Call) continue;
    for (const Node& node : call.function->nodes()) {
      products += multiplies(node) ? 1 : 0;
      narrow += narrowFormatOf(node.attrs) ? 1 : 0;
    }
  }
  const std::string precision = model_.context.wordOf(kPrecision);
  if (narrow == 0)
    return fmt::format("No product of this model can be made {}, so --precision changes nothing.",
                       precision);
  return fmt::format(
      "{} products are in {}, and their error is unmeasured; hone tune --max-error measures it.",
      narrow == products ? "The" : fmt::format("{} of the {}", narrow, products), precision);
}

Coverage Session::schedulesFrom(std::span<Database> databases) const {
  return forAllVariants(model_, [&](const Target& target, int) {
    return applyBest(tasks_, target, model_.context, databases);
  });
}

BuiltPackage Session::build(const Coverage& coverage, const std::string& moduleName,
                            const std::function<void()>& beforeKernel, const Cache& cache) const {
  return buildWith(coverage, model_,
                   {moduleName, model_.format, describeTasks(coverage), instrumentation_, cache},
                   beforeKernel);
}

std::vector<Database> openDatabases(const std::vector<std::string>& paths) {
  std::vector<Database> databases;
  databases.reserve(paths.size());
  for (const std::string& path : paths) databases.emplace_back(path, Database::Mode::Read);
  return databases;
}

}  // namespace hone
