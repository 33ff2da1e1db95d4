#include "tuner/session/session.h"

#include "compiler/frontend/model.h"
#include "compiler/passes/passes.h"
#include "compiler/support/text.h"

namespace hone {

namespace {

/// The tasks that have no winner.
int missesIn(std::span<Database> databases, const Session& session) {
  return static_cast<int>(std::ranges::count_if(session.tasks(), [&](const Task& task) {
    return std::ranges::all_of(databases, [&](Database& database) {
      return database.best(task.workload.key, session.target(), 1).empty();
    });
  }));
}

}  // namespace

SourceModel readModel(const std::string& path, const std::string& format, const InputShapes& shapes,
                      const Listener& listener) {
  const std::map<std::string, std::string> formats{
      {"onnx", "ONNX"}, {"tflite", "TFLite"}, {"relay", "hone IR"}};
  require(format.empty() || formats.contains(format),
          "--model-format {} is not supported; export the model to ONNX or TFLite",
          printable(format));
  const std::unique_ptr<ModelFile> file = openModel(path);
  Model model = withContext(path, [&] {
    require(format.empty() || file->summary().format.starts_with(formats.at(format)),
            "this is not {}; leave out --model-format", format);
    return std::move(*file).import(shapes);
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
  model_ = withPlan(fused_, defaultGrouping(fused_), options.onPass);
  for (const Setting& codegen : model_.context.codegens) {
    const std::string name(codegen.kind().name);
    if (std::ranges::count(model_.module.modules, name, &RuntimeModule::name) > 0) continue;
    options.listener.onWarning(fmt::format(
        "{} takes no operator of {}; docs/embedded.md lists those that it takes", name, path_));
  }
  prepareSeconds_ = secondsSince(options.start);
  tasks_ = tasksOf(model_.module.graph);
}

Session Session::grouped(GraphPlan grouping, decltype(PassContext::observer) onPass) const {
  Session other = *this;
  other.plan_.reset();
  if (grouping == model_.context.plan) return other;
  other.model_ =
      withContext(path_, [&] { return withPlan(fused_, std::move(grouping), std::move(onPass)); });
  other.tasks_ = tasksOf(other.model_.module.graph);
  return other;
}

Session Session::following(MeasuredPlan plan, decltype(PassContext::observer) onPass) const {
  Session planned = grouped(plan.choices, std::move(onPass));
  planned.plan_ = std::move(plan);
  return planned;
}

MeasuredPlan Session::planWithin(double maxError, std::span<Database> databases,
                                 const std::string& remedy, const Listener& listener) const {
  checkErrorBudget(maxError, model_.context);
  Result<Front> front = attempt([&] { return findFront(fused_, maxError, databases); });
  require(static_cast<bool>(front), "{}: --max-error needs a measured plan, but {}. {}", path_,
          front.reason(), remedy);
  if (front->maxError < maxError) {
    listener.onNote(fmt::format(
        "the plan was tuned for an error of {:g}; tuning for {:g} may find a faster one",
        front->maxError, maxError));
  }
  return planAt(*front, front->pointFor(maxError));
}

std::string Session::noteOnArithmetic() const {
  if (plan_) return describe(*plan_);
  if (model_.context[kPrecision] == 0) return "";
  return fmt::format(
      "The products are in {}, and their error is unmeasured; hone tune --max-error measures it.",
      model_.context.wordOf(kPrecision));
}

Coverage Session::schedulesFrom(std::span<Database> databases) const {
  return applyBest(tasks_, model_.target, model_.context, databases);
}

Coverage Session::schedulesFrom(const LockFile& lock) const { return lock.apply(tasks_, model_); }

BuiltPackage Session::build(const Coverage& coverage, const std::string& moduleName,
                            const std::string& folder,
                            const std::function<void()>& beforeKernel) const {
  return buildWith(coverage, model_, {moduleName, model_.format, describeTasks(coverage)}, folder,
                   beforeKernel);
}

Session sessionFor(std::span<Database> databases, SourceModel source,
                   const SessionOptions& options) {
  SessionOptions asReleased{options.build};
  const bool isQuantized =
      std::ranges::count(source.module.graph.nodes(), "dequantize", &Node::op) > 0;
  const auto open = [&](SourceModel model, const SessionOptions& with) {
    const Session session(std::move(model), with);
    return session.grouped(findGrouping(session.fused(), databases), with.onPass);
  };
  if (databases.empty() || !isQuantized || !asReleased.build.suggest(kKeepBytes, "0"))
    return open(std::move(source), options);
  Session current = open(source, options);
  const int misses = missesIn(databases, current);
  if (misses == 0) return current;
  Session released = open(std::move(source), asReleased);
  return std::move(missesIn(databases, released) < misses ? released : current);
}

std::vector<Database> openDatabases(const std::vector<std::string>& paths) {
  std::vector<Database> databases;
  databases.reserve(paths.size());
  for (const std::string& path : paths) databases.emplace_back(path, Database::Mode::Read);
  return databases;
}

}  // namespace hone
