#include "tuner/apply_best.h"

#include "compiler/codegen/build.h"
#include "compiler/ops/op.h"
#include "compiler/support/text.h"
#include "search/space.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 16;

std::vector<std::string> differences(const Target& stored, const Target& wanted) {
  std::vector<std::string> found;
  const auto compare = [&](std::string_view field, const std::string& theirs,
                           const std::string& ours) {
    if (theirs != ours)
      found.push_back(fmt::format("{} {}, not {}", field, quote(theirs), quote(ours)));
  };
  compare("mtriple", stored.triple, wanted.triple);
  compare("mcpu", stored.cpu, wanted.cpu);
  if (found.empty()) compare("mattr", join(stored.features, ","), join(wanted.features, ","));
  compare("num-cores", std::to_string(stored.cores), std::to_string(wanted.cores));
  return found;
}

/// Why `neighbour` does not apply, and how far it is from applying.
std::pair<int, std::string> explain(const Neighbour& neighbour, const Workload& workload,
                                    const Target& target, bool linkParams) {
  constexpr int kAnotherFunction = 10;
  if (neighbour.structureKey != workload.structureKey) {
    return {kAnotherFunction,
            "its operator was tuned only with other operators fused to it; tune this model"};
  }
  std::vector<std::string> causes;
  if (neighbour.workloadKey != workload.key) {
    causes.push_back(
        fmt::format("it was tuned with link-params {}, and this build has link-params {}; give "
                    "tune and compile the same "
                    "--pass-config {}",
                    linkParams ? "off" : "on", linkParams ? "on" : "off", kFuseLinkParams.name));
  }
  if (const auto fields = differences(neighbour.target, target); !fields.empty()) {
    causes.push_back(fmt::format("it was tuned for {}; give tune and compile the same --target",
                                 join(fields, " and ")));
  }
  if (causes.empty()) {
    return {0, neighbour.confirmed ? "none of its records replays; tune it again"
                                   : "none of its trials was verified; tune it again"};
  }
  return {count(causes), join(causes, "; and ")};
}

std::string explainMiss(const Workload& workload, const Target& target, bool linkParams,
                        std::vector<Database>& databases) {
  if (databases.empty()) return "no --tuning-records were given";
  std::pair<int, std::string> nearest{
      INT32_MAX, "there is no record of this workload; tune this model with these --input-shapes"};
  for (Database& database : databases) {
    for (const Neighbour& neighbour : database.neighbours(workload)) {
      nearest = std::min(nearest, explain(neighbour, workload, target, linkParams));
    }
  }
  return nearest.second;
}

}  // namespace

int Coverage::tuned() const {
  return static_cast<int>(std::ranges::count_if(tasks, &AppliedTask::isTuned));
}

Coverage applyBest(const std::vector<Task>& tasks, const Target& target, const PassContext& context,
                   std::vector<Database>& databases) {
  Coverage coverage;
  const auto apply = [&](const Task& task) -> AppliedTask {
    const SearchSpace space(toProgram(*task.function), target);
    for (Database& database : databases) {
      for (const Trial& record : database.best(task.workload.key, target, kRecordsToTry)) {
        Result<Trace> trace =
            attempt([&] { return space.replay(*parseTrace(record.trace))->trace; });
        if (trace) return {task, std::move(*trace), database.path(), record.seconds};
        coverage.warnings.push_back(fmt::format("{}: record {} of {} is passed over: {}",
                                                database.path(), record.id, task.name,
                                                trace.reason()));
      }
    }
    std::string problem;
    Trace trace = space.defaultCandidate(&problem).trace;
    if (!problem.empty())
      coverage.warnings.push_back(fmt::format("{} gets plain, slow loops: {}", task.name, problem));
    return {.task = task,
            .trace = std::move(trace),
            .miss = explainMiss(task.workload, target, context[kFuseLinkParams] != 0, databases)};
  };
  for (const Task& task : tasks) coverage.tasks.push_back(apply(task));
  return coverage;
}

void buildWith(const Coverage& coverage, const Graph& fused, const PassContext& context,
               const Target& target, const std::string& moduleName, const std::string& folder) {
  std::map<std::string, const Trace*> traces;
  for (const AppliedTask& applied : coverage.tasks)
    traces[applied.task.workload.text] = &applied.trace;
  const auto traceFor = [&](const Graph& function) {
    const auto found = traces.find(canonicalText(function, TextDetail::Linking));
    invariant(found != traces.end(), "the build has a function that extraction did not see");
    return *found->second;
  };
  buildModel(fused, context, target, traceFor, moduleName, folder);
}

}  // namespace hone
