#include "tuner/apply/apply_best.h"

#include "compiler/ops/shape_buckets.h"
#include "compiler/support/text.h"
#include "tuner/apply/difference.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 64;

/// A transferred schedule is unmeasured, so the estimate must not speak clearly against it.
constexpr double kMostEstimatedLoss = 2;
/// What suits one number of cores can leave many of another idle, and the estimate sees that well.
constexpr double kMostLossOnOtherCores = 1.2;

struct Neighbour {
  Database* database = nullptr;
  const StoredTask* stored = nullptr;
  Difference difference;
};

Miss explain(const Neighbour& neighbour) {
  const std::string& name = neighbour.stored->workload.name;
  const std::string& path = neighbour.database->path();
  const auto& [fields, causes, distance, transfers] = neighbour.difference;
  if (!fields.empty()) {
    return {
        fmt::format("the nearest record, {} in {}, has {}", quote(name), path, join(causes, "; ")),
        name, fields};
  }
  const bool hasHint = neighbour.stored->hasWinner;
  return {fmt::format("none of its {} in {} {}", hasHint ? "records" : "trials", path,
                      hasHint ? "is exact or transfers" : "was verified"),
          name,
          {},
          hasHint};
}

class Applier {
 public:
  Applier(const Target& target, bool linkParams, std::span<Database> databases)
      : target_(target), linkParams_(linkParams), databases_(databases) {}

  void apply(const Task& task) {
    const SearchSpace space(*task.function, target_);
    const TraceReader reader(space);
    AppliedTask& applied = coverage.tasks.emplace_back(task);
    applied.take(reader.standard());
    if (applyOwnRecord(reader, applied)) return;
    const std::vector<Neighbour> neighbours = neighboursOf(task.workload);
    for (const Neighbour& neighbour : neighbours) {
      if (neighbour.difference.transfers && transfer(neighbour, reader, applied)) return;
    }
    applied.miss = !neighbours.empty() ? explain(neighbours[0])
                   : databases_.empty()
                       ? Miss{"no --tuning-records were given"}
                       : Miss{"there is no record of this workload, nor of its operator"};
    if (!reader.problemOfStandard().empty()) {
      coverage.warnings.push_back(fmt::format("{} gets plain, slow loops: {}", task.workload.name,
                                              reader.problemOfStandard()));
    }
  }

  Coverage coverage;

 private:
  /// A record of the task's own workload and target that is not exact.
  struct Hint {
    const Database* database = nullptr;
    Trial record;
    Error cause;
  };

  static void take(const Candidate& candidate, Match match, const Trial& record,
                   const Database& database, AppliedTask& applied) {
    applied.take(candidate);
    applied.match = match;
    applied.record = record;
    applied.database = database.path();
  }

  static bool takeUnmeasured(Result<Candidate> candidate, const Trial& record,
                             const Database& database, const TraceReader& reader,
                             AppliedTask& applied, double mostLoss = kMostEstimatedLoss) {
    const double mostCycles = mostLoss * reader.standard().features.estimatedCycles;
    if (!candidate || candidate->features.estimatedCycles > mostCycles) return false;
    take(*candidate, Match::Transferred, record, database, applied);
    return true;
  }

  /// Returns the best of the hints that rank above the first exact record.
  std::optional<Hint> applyExact(const TraceReader& reader, AppliedTask& applied) const {
    std::optional<Hint> hint;
    for (Database& database : databases_) {
      for (const Trial& record : database.best(applied.task.workload.key, target_, kRecordsToTry)) {
        Result<Candidate> candidate = reader.exact(record);
        if (candidate) {
          take(*candidate, Match::Exact, record, database, applied);
          return hint;
        }
        if (!hint) hint = {&database, record, candidate.error()};
      }
    }
    return hint;
  }

  bool applyOwnRecord(const TraceReader& reader, AppliedTask& applied) {
    const std::optional<Hint> hint = applyExact(reader, applied);
    if (!hint) return applied.isExact();
    const auto& [database, record, cause] = *hint;
    if (!applied.isExact() &&
        (takeUnmeasured(reader.replay(record.trace), record, *database, reader, applied) ||
         takeUnmeasured(reader.transferred(record), record, *database, reader, applied))) {
      applied.miss = {.reason = fmt::format("its record in {} is only a hint: {}", database->path(),
                                            cause.what()),
                      .hasHint = true};
      return true;
    }
    coverage.warnings.push_back(fmt::format("{}: record {} of {} is passed over: {}",
                                            database->path(), printable(record.id),
                                            applied.task.workload.name, cause.what()));
    return applied.isExact();
  }

  bool transfer(const Neighbour& neighbour, const TraceReader& reader, AppliedTask& applied) const {
    const StoredTask& stored = *neighbour.stored;
    const bool isOfOtherCores = stored.target.cores != target_.cores;
    for (const Trial& record : neighbour.database->best(stored.workload.key, stored.target, 1)) {
      if (!takeUnmeasured(reader.transferred(record, isOfOtherCores), record, *neighbour.database,
                          reader, applied,
                          isOfOtherCores ? kMostLossOnOtherCores : kMostEstimatedLoss))
        continue;
      applied.miss = explain(neighbour);
      return true;
    }
    return false;
  }

  /// The nearest first; of equals, that of the earlier database.
  std::vector<Neighbour> neighboursOf(const Workload& workload) {
    while (catalogues_.size() < databases_.size())
      catalogues_.push_back(databases_[catalogues_.size()].tasks());
    std::vector<Neighbour> neighbours;
    for (size_t i = 0; i < databases_.size(); ++i) {
      for (const StoredTask& stored : catalogues_[i]) {
        std::optional<Difference> difference = differenceOf(stored, workload, target_, linkParams_);
        if (difference && (stored.hasWinner || difference->fields.empty()))
          neighbours.push_back({&databases_[i], &stored, std::move(*difference)});
      }
    }
    std::ranges::stable_sort(neighbours, {},
                             [](const Neighbour& one) { return one.difference.distance; });
    return neighbours;
  }

  const Target& target_;
  bool linkParams_;
  std::span<Database> databases_;
  std::vector<std::vector<StoredTask>> catalogues_;  ///< Read at the first miss.
};

}  // namespace

void AppliedTask::take(const Candidate& candidate) {
  trace = candidate.trace;
  estimatedCycles = task.weight * candidate.features.estimatedCycles;
}

int Coverage::countOf(Match match) const {
  return static_cast<int>(std::ranges::count(tasks, match, &AppliedTask::match));
}

double Coverage::estimatedCycles() const {
  double total = 0;
  for (const AppliedTask& applied : tasks) total += applied.estimatedCycles;
  return total;
}

Coverage applyBest(const std::vector<Task>& tasks, const Target& target, const PassContext& context,
                   std::span<Database> databases) {
  Applier applier(target, context[kFuseLinkParams] != 0, databases);
  for (const Task& task : tasks) applier.apply(task);
  return std::move(applier.coverage);
}

void imposeTraces(Coverage& coverage, const std::map<std::string, std::string>& traces,
                  const Target& target) {
  for (const auto& [key, text] : traces) {
    const auto applied = std::ranges::find(
        coverage.tasks, key, [](const AppliedTask& one) { return one.task.workload.key; });
    require(applied != coverage.tasks.end(),
            "a schedule is for none of this model's tasks; extract those with the same settings");
    const Task task = applied->task;
    const Candidate candidate = withContext("the schedule of " + task.workload.name, [&] {
      return *SearchSpace(*task.function, target).replay(*parseTrace(text));
    });
    *applied = {.task = task, .miss = {"its schedule was given"}, .cpu = applied->cpu};
    applied->take(candidate);
  }
}

Coverage forAllVariants(const PreparedModel& model,
                        const std::function<Coverage(const Target&, int variant)>& scheduleFor) {
  if (model.variants.empty()) return scheduleFor(model.target, 0);
  Coverage all;
  for (int variant = 0; variant < count(model.variants); ++variant) {
    Coverage own = scheduleFor(model.variants[variant], variant);
    for (AppliedTask& applied : own.tasks) {
      applied.variant = variant;
      applied.cpu = model.variants[variant].cpu;
      all.tasks.push_back(std::move(applied));
    }
    for (const std::string& warning : own.warnings) {
      if (!contains(all.warnings, warning)) all.warnings.push_back(warning);
    }
  }
  return all;
}

std::vector<int> missesOf(const Coverage& coverage) {
  std::vector<int> numbers;
  for (int number = 0; number < count(coverage.tasks); ++number) {
    if (!coverage.tasks[number].isExact()) numbers.push_back(number);
  }
  std::ranges::stable_sort(numbers, std::greater(),
                           [&](int number) { return coverage.tasks[number].estimatedCycles; });
  return numbers;
}

std::string summaryOf(const Coverage& coverage) {
  return fmt::format("{} of {} tasks tuned, {} transferred, {} default",
                     coverage.countOf(Match::Exact), coverage.tasks.size(),
                     coverage.countOf(Match::Transferred), coverage.countOf(Match::Default));
}

void requireFullCoverage(const Coverage& coverage, const std::string& remedy) {
  const std::vector<int> misses = missesOf(coverage);
  if (misses.empty()) return;
  const AppliedTask& costliest = coverage.tasks[misses[0]];
  fail(ErrorKind::NotTuned,
       "--require-tuned: {} of {} tasks have no record that is exact. The costliest is {}: {}. {}",
       misses.size(), coverage.tasks.size(), costliest.name(), costliest.miss.reason, remedy);
}

std::vector<Task> tasksToBuild(const Graph& graph, const Instrumentation& instrumentation) {
  std::map<std::string, FunctionRef> functions;
  const auto add = [&](const FunctionRef& function) {
    functions.try_emplace(workloadKeyOf(*function), function);
  };
  for (const Node& node : graph.nodes()) {
    if (node.kind == Node::Kind::Call && node.type.elements() > 0) add(node.function);
  }
  for (const auto& [call, own] : instrumentation.switches)
    std::ranges::for_each(own.options, add, &Node::function);
  std::vector<Task> tasks;
  for (const auto& [key, function] : functions) {
    for (const FunctionRef& bucket : bucketsFor(function, instrumentation.runs))
      tasks.push_back({bucket, workloadOf(*bucket)});
  }
  return tasks;
}

BuiltPackage buildWith(const Coverage& coverage, const PreparedModel& model,
                       const PackageOptions& options, const std::function<void()>& beforeKernel) {
  const std::vector<Target> targets = model.allTargets();
  std::map<std::pair<std::string, std::string>, const Trace*> traces;
  for (const AppliedTask& applied : coverage.tasks)
    traces[{applied.task.workload.key, print(targets.at(applied.variant))}] = &applied.trace;
  const auto traceFor = [&](const Graph& function, const Target& target) {
    if (beforeKernel) beforeKernel();
    const auto found = traces.find({workloadKeyOf(function), print(target)});
    invariant(found != traces.end(), "the build has a function that extraction did not see");
    return *found->second;
  };
  return buildModel(model, traceFor, options);
}

}  // namespace hone
