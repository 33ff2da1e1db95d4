#include "tuner/apply/apply_best.h"

#include <set>

#include "compiler/support/text.h"
#include "tuner/apply/difference.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 64;

/// A transferred schedule is unmeasured, so the estimate must not speak clearly against it.
constexpr double kMostEstimatedLoss = 2;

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
  return {fmt::format("none of its {} in {} {}", neighbour.stored->hasWinner ? "records" : "trials",
                      path, neighbour.stored->hasWinner ? "replays" : "was verified"),
          name};
}

class Applier {
 public:
  Applier(const std::vector<Task>& tasks, const Target& target, bool linkParams,
          std::span<Database> databases, Coverage& coverage)
      : target_(target), linkParams_(linkParams), databases_(databases), coverage_(coverage) {
    for (const Task& task : tasks) ownKeys_.insert(task.workload.key);
  }

  void apply(const Task& task) {
    const SearchSpace space(*task.function, target_);
    std::string problem;
    const Candidate standard = space.defaultCandidate(&problem);
    AppliedTask& applied = coverage_.tasks.emplace_back(task);
    take(standard, applied);
    if (applyExact(space, standard, applied)) return;
    readCatalogues();
    if (const Database* old = task.isMended ? findOrphans() : nullptr)
      return coverage_.noteReplacement(old->path());
    const std::vector<Neighbour> neighbours = neighboursOf(task.workload);
    for (const Neighbour& neighbour : neighbours) {
      if (neighbour.difference.transfers && transfer(neighbour, space, standard, applied)) return;
    }
    applied.miss = !neighbours.empty() ? explain(neighbours[0])
                   : databases_.empty()
                       ? Miss{"no --tuning-records were given"}
                       : Miss{"there is no record of this workload, nor of its operator"};
    if (!problem.empty()) {
      coverage_.warnings.push_back(
          fmt::format("{} gets plain, slow loops: {}", task.workload.name, problem));
    }
  }

 private:
  static void take(const Candidate& candidate, AppliedTask& applied) {
    applied.trace = candidate.trace;
    applied.estimatedCycles = applied.task.weight * candidate.features.estimatedCycles;
  }

  static void take(const Candidate& candidate, Match match, const Trial& record,
                   const Database& database, AppliedTask& applied) {
    take(candidate, applied);
    applied.match = match;
    applied.record = record;
    applied.database = database.path();
  }

  bool applyExact(const SearchSpace& space, const Candidate& standard, AppliedTask& applied) {
    const Workload& workload = applied.task.workload;
    std::optional<std::pair<const Database*, Trial>> foreign;
    for (Database& database : databases_) {
      for (const Trial& record : database.best(workload.key, target_, kRecordsToTry)) {
        Result<Candidate> candidate = replayStored(space, record.trace, standard);
        if (candidate) {
          take(*candidate, Match::Exact, record, database, applied);
          return true;
        }
        // It was tuned without variants, and so for weights in a layout of its own.
        if (candidate.reason() == kUnsharedWeights) {
          if (!foreign) foreign = {&database, record};
          continue;
        }
        coverage_.warnings.push_back(fmt::format("{}: record {} of {} is passed over: {}",
                                                 database.path(), printable(record.id),
                                                 workload.name, candidate.reason()));
      }
    }
    if (!foreign || !transfer(foreign->second, *foreign->first, space, standard, applied))
      return false;
    applied.miss = {"its record was tuned without variants, for another layout of the weights"};
    return true;
  }

  static bool transfer(const Trial& record, const Database& database, const SearchSpace& space,
                       const Candidate& standard, AppliedTask& applied) {
    // If the default schedule was the best there, the default schedule is the lesson.
    Result<Candidate> candidate = attempt([&] {
      if (record.origin == "default") return standard;
      return Candidate(std::move(*space.sample(Sampler(*parseDecisions(record.trace)))));
    });
    if (!candidate || candidate->features.estimatedCycles >
                          kMostEstimatedLoss * standard.features.estimatedCycles)
      return false;
    take(*candidate, Match::Transferred, record, database, applied);
    return true;
  }

  static bool transfer(const Neighbour& neighbour, const SearchSpace& space,
                       const Candidate& standard, AppliedTask& applied) {
    const StoredTask& stored = *neighbour.stored;
    for (const Trial& record : neighbour.database->best(stored.workload.key, stored.target, 1)) {
      if (!transfer(record, *neighbour.database, space, standard, applied)) continue;
      applied.miss = explain(neighbour);
      return true;
    }
    return false;
  }

  void readCatalogues() {
    while (catalogues_.size() < databases_.size())
      catalogues_.push_back(databases_[catalogues_.size()].tasks());
  }

  /// The first database in which release 0.1 tuned, for this target, a kernel that the model lacks.
  const Database* findOrphans() const {
    constexpr std::string_view kReleaseBeforeMends = "0.1.0";
    for (size_t i = 0; i < databases_.size(); ++i) {
      for (const StoredTask& stored : catalogues_[i]) {
        if (!stored.target.isSameAs(target_) || ownKeys_.contains(stored.workload.key)) continue;
        for (const Trial& record :
             databases_[i].best(stored.workload.key, target_, kRecordsToTry)) {
          if (record.provenance.honeVersion == kReleaseBeforeMends) return &databases_[i];
        }
      }
    }
    return nullptr;
  }

  /// The nearest first; of equals, that of the earlier database.
  std::vector<Neighbour> neighboursOf(const Workload& workload) const {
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
  Coverage& coverage_;
  std::set<std::string> ownKeys_;
  std::vector<std::vector<StoredTask>> catalogues_;  ///< Read at the first miss.
};

}  // namespace

int Coverage::countOf(Match match) const {
  return static_cast<int>(std::ranges::count(tasks, match, &AppliedTask::match));
}

double Coverage::estimatedCycles() const {
  double total = 0;
  for (const AppliedTask& applied : tasks) total += applied.estimatedCycles;
  return total;
}

void Coverage::noteReplacement(const std::string& path) {
  AppliedTask& applied = tasks.back();
  applied.isReplacement = true;
  applied.miss.reason = "it replaces a faulty kernel of hone 0.1";
  warnings.push_back(fmt::format("{}: {} takes its default schedule, since {}; tune it again", path,
                                 applied.task.workload.name, applied.miss.reason));
}

Coverage applyBest(const std::vector<Task>& tasks, const Target& target, const PassContext& context,
                   std::span<Database> databases) {
  Coverage coverage;
  Applier applier(tasks, target, context[kFuseLinkParams] != 0, databases, coverage);
  for (const Task& task : tasks) applier.apply(task);
  return coverage;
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
    *applied = {.task = task,
                .trace = candidate.trace,
                .miss = {"its schedule was given"},
                .estimatedCycles = task.weight * candidate.features.estimatedCycles,
                .cpu = applied->cpu};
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

void requireFullCoverage(const Coverage& coverage) {
  std::vector<int> misses = missesOf(coverage);
  std::erase_if(misses, [&](int number) { return coverage.tasks[number].isReplacement; });
  if (misses.empty()) return;
  const AppliedTask& costliest = coverage.tasks[misses[0]];
  fail(
      "--require-tuned: {} of {} tasks have no record of exactly their workload and target; tune "
      "them. The costliest is {}: {}",
      misses.size(), coverage.tasks.size(), costliest.name(), costliest.miss.reason);
}

BuiltPackage buildWith(const Coverage& coverage, const PreparedModel& model,
                       const PackageOptions& options, const std::string& folder,
                       const std::function<void()>& beforeKernel) {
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
  return buildModel(model, traceFor, options, folder);
}

}  // namespace hone
