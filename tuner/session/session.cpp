#include "tuner/session/session.h"

#include "compiler/frontend/model.h"
#include "compiler/support/text.h"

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
  return {path, std::move(static_cast<IrModule&>(model)), std::move(model.dataFiles)};
}

Session::Session(SourceModel source, const SessionOptions& options)
    : path_(std::move(source.path)) {
  BuildConfig config = configure(options.build, source.module);
  for (const std::string& notice : config.notices) options.listener.onNote(notice);
  config.context.observer = options.onPass;
  fused_ =
      withContext(path_, [&] { return prepareModel(std::move(source.module), std::move(config)); });
  model_ = withChoices(fused_, defaultGrouping(fused_), options.onPass);
  for (const Setting& codegen : model_.context.codegens) {
    const std::string name(codegen.kind().name);
    if (std::ranges::count(model_.module.modules, name, &RuntimeModule::name) > 0) continue;
    options.listener.onWarning(fmt::format(
        "{} takes no operator of {}; docs/embedded.md lists those that it takes", name, path_));
  }
  prepareSeconds_ = secondsSince(options.start);
  tasks_ = tasksOf(model_.module.graph);
}

Session Session::grouped(SiteChoices grouping, decltype(PassContext::observer) onPass) const {
  Session other = *this;
  other.plan_.reset();
  if (grouping == model_.context.choices) return other;
  other.model_ = withContext(
      path_, [&] { return withChoices(fused_, std::move(grouping), std::move(onPass)); });
  other.tasks_ = tasksOf(other.model_.module.graph);
  return other;
}

Session Session::following(MeasuredPlan plan, decltype(PassContext::observer) onPass) const {
  Session planned = grouped(plan.choices, std::move(onPass));
  planned.plan_ = std::move(plan);
  return planned;
}

Session Session::aimedAt(const Target& variant) const {
  Session other = *this;
  other.fused_.target = other.model_.target = variant;
  return other;
}

Session Session::groupedAs(std::span<Database> databases,
                           decltype(PassContext::observer) onPass) const {
  return grouped(findGrouping(fused_, databases), std::move(onPass));
}

Session Session::within(double maxError, std::span<Database> databases, const std::string& remedy,
                        const Listener& listener, decltype(PassContext::observer) onPass) const {
  checkErrorBudget(maxError, model_.context);
  Result<MeasuredPlan> plan = attempt([&] {
    const ParetoFront front = findFront(fused_, maxError, databases);
    MeasuredPlan fastest = planAt(front, front.pointFor(maxError));
    requireBuildable(fastest, fused_.module.graph);
    if (front.maxError < maxError) {
      listener.onNote(fmt::format(
          "the plan was tuned for an error of {:g}; tuning for {:g} may find a faster one",
          front.maxError, maxError));
    }
    return fastest;
  });
  require(static_cast<bool>(plan), ErrorKind::NotTuned,
          "{}: --max-error needs a measured plan, but {}. {}", path_, plan.reason(), remedy);
  return following(*plan, std::move(onPass));
}

Session Session::lockedBy(const LockFile& lock, const std::string& remedy, const Listener& listener,
                          const decltype(PassContext::observer)& onPass) const {
  lock.requireSettingsOf(fused_);
  if (lock.plan()) {
    Result<Session> planned = attempt([&] {
      lock.requirePlanOf(fused_);
      Session session = following(*lock.plan(), onPass);
      lock.requireKernelsOf(session.tasks_);
      return session;
    });
    require(static_cast<bool>(planned), ErrorKind::NotTuned, "{}: {}. {}", lock.path(),
            planned.reason(), remedy);
    return *planned;
  }
  Result<Session> regrouped = attempt([&] { return grouped(lock.grouping(), onPass); });
  if (regrouped || lock.isOfThisRelease()) return *regrouped;
  listener.onWarning(
      fmt::format("{}: its grouping no longer holds: {}", lock.path(), regrouped.reason()));
  return *this;
}

std::string Session::noteOnArithmetic() const {
  if (plan_) return describe(*plan_);
  if (model_.context[kPrecision] == 0) return "";
  return fmt::format(
      "The products are in {}, and their error is unmeasured; hone tune --max-error measures it.",
      model_.context.wordOf(kPrecision));
}

Coverage Session::schedulesFrom(std::span<Database> databases) const {
  return forAllVariants(model_, [&](const Target& target, int) {
    return applyBest(tasks_, target, model_.context, databases);
  });
}

BuiltPackage Session::build(const Coverage& coverage, const std::string& moduleName,
                            const std::function<void()>& beforeKernel) const {
  return buildWith(coverage, model_, {moduleName, model_.format, describeTasks(coverage)},
                   beforeKernel);
}

std::vector<Database> openDatabases(const std::vector<std::string>& paths) {
  std::vector<Database> databases;
  databases.reserve(paths.size());
  for (const std::string& path : paths) databases.emplace_back(path, Database::Mode::Read);
  return databases;
}

}  // namespace hone
