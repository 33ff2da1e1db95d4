#include "tuner/session/session.h"

#include "compiler/frontend/model.h"
#include "compiler/ops/op.h"
#include "compiler/passes/passes.h"
#include "compiler/support/text.h"

namespace hone {

namespace {

/// The tasks that have a winner.
int hitsIn(std::span<Database> databases, const Session& session) {
  return static_cast<int>(std::ranges::count_if(session.tasks(), [&](const Task& task) {
    return std::ranges::any_of(databases, [&](Database& database) {
      return !database.best(task.workload.key, session.target(), 1).empty();
    });
  }));
}

/// Whether the passes of the first release may have given the model other tasks.
bool hadOtherTasks(const Graph& source, const Session& current) {
  const auto isNarrow = [](const Node& node) {
    return node.op == "dequantize" || node.type.dtype == DType::Float16;
  };
  const auto isTied = [](const Task& task) { return hasTiedWeights(*task.function); };
  return std::ranges::any_of(source.nodes(), isNarrow) ||
         std::ranges::any_of(current.tasks(), isTied);
}

}  // namespace

SourceModel readModel(const std::string& path, const std::string& format,
                      const ImportOptions& options, const Listener& listener) {
  const std::map<std::string, std::string> formats{
      {"onnx", "ONNX"}, {"tflite", "TFLite"}, {"relay", "hone IR"}};
  require(format.empty() || formats.contains(format),
          "--model-format {} is not supported; export the model to ONNX or TFLite",
          printable(format));
  const std::unique_ptr<ModelFile> file = openModel(path);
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

Session Session::aimedAt(const Target& variant) const {
  Session other = *this;
  other.fused_.target = other.model_.target = variant;
  return other;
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
  return forAllVariants(model_, [&](const Target& target, int) {
    return applyBest(tasks_, target, model_.context, databases);
  });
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
  const auto open = [&](SourceModel model, const SessionOptions& with) {
    const Session session(std::move(model), with);
    return session.grouped(findGrouping(session.fused(), databases), with.onPass);
  };
  SessionOptions asReleased{options.build};
  const bool widensBytes = asReleased.build.suggest(kKeepBytes, "0");
  const bool widensWeights = asReleased.build.suggest(kCompactWeights, "0");
  if (databases.empty() || (!widensBytes && !widensWeights))
    return open(std::move(source), options);
  Session current = open(source, options);
  const int hits = hitsIn(databases, current);
  const int misses = count(current.tasks()) - hits;
  if (misses == 0 || !hadOtherTasks(source.module.graph, current)) return current;
  Session released = open(std::move(source), asReleased);
  const int releasedHits = hitsIn(databases, released);
  const bool fitsBetter = releasedHits > hits && count(released.tasks()) - releasedHits < misses;
  return std::move(fitsBetter ? released : current);
}

std::vector<Database> openDatabases(const std::vector<std::string>& paths) {
  std::vector<Database> databases;
  databases.reserve(paths.size());
  for (const std::string& path : paths) databases.emplace_back(path, Database::Mode::Read);
  return databases;
}

}  // namespace hone
