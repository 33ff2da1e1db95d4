#include "tuner/task_tuner.h"

#include "compiler/ops/op.h"
#include "compiler/support/text.h"
#include "search/seeds.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 16;
constexpr int kRecordsPerOtherTarget = 2;
constexpr int kSeedsPerProduct = 8;
constexpr int kSimilarWorkloads = 8;
constexpr size_t kMostLeads = 24;

/// In units of the default schedule's, which unlike seconds carry over from job to job.
std::optional<double> timeOf(const Trial& trial) {
  return trial.outcome == Outcome::Timed && trial.speedup > 0 ? std::optional(1 / trial.speedup)
                                                              : std::nullopt;
}

void learn(CostModel& model, const std::string& workloadKey, const Trial& trial,
           const Features& features) {
  if (timeOf(trial)) model.add(workloadKey + trial.provenance.host, features, *timeOf(trial));
}

/// By the workload rather than its position, so that a task is searched alike in every model.
uint64_t seedFor(const Task& task, uint64_t seed) {
  return seed ^ std::stoull(task.workload.key.substr(0, 16), nullptr, 16);
}

}  // namespace

CostModel learnFrom(Database& database, const Target& target) {
  CostModel model;
  for (const Record& record : database.recent(target, CostModel::kMostSamples)) {
    if (const std::optional<Features> features = parseFeatures(record.trial.features))
      learn(model, record.workloadKey, record.trial, *features);
  }
  return model;
}

TaskTuner::TaskTuner(const Task& task, TuningBench& bench, const StrategyFactory& makeStrategy,
                     uint64_t seed)
    : task_(task),
      bench_(bench),
      space_(toProgram(*task.function), bench.target),
      strategy_(makeStrategy(space_, bench.model, seedFor(task, seed))),
      measurer_(space_, task.workload.key, bench.runner, bench.sampling, task.constants) {}

std::vector<Trial> TaskTuner::start(const StartOptions& options) {
  const std::string& key = task_.workload.key;
  bench_.database.forEachTrial(key, bench_.target, [&](const Trial& trial) {
    if (options.afresh || trial.provenance.codegenVersion != kCodegenVersion) return;
    if (trial.provenance.isLocal()) measuredHere_.insert(trial.codeHash);
    if (Result<Trace> trace = parseTrace(trial.trace))
      strategy_->observe(*trace, trial.codeHash,
                         trial.revoked.empty() ? timeOf(trial) : std::nullopt);
  });
  const Candidate standard = space_.defaultCandidate();
  measuredHere_.insert(standard.codeHash());
  for (const Trial& record : bench_.database.best(key, bench_.target, kRecordsToTry))
    adoptOrFollow(record, standard, options.afresh);
  addLeadsFromOtherTargets();
  if (options.withSeeds) addSeeds();
  measuredHere_.clear();
  return incumbent() ? std::vector<Trial>() : measure({standard}, "default");
}

void TaskTuner::adoptOrFollow(const Trial& record, const Candidate& standard, bool afresh) {
  const bool isLocal = record.provenance.isLocal() && !afresh;
  if (isLocal && incumbent()) return;
  Result<Candidate> candidate = replayStored(space_, record.trace, standard);
  std::string problem = candidate.reason();
  if (candidate && !isLocal) return addLead(std::move(candidate), "record", record.id);
  if (candidate) {
    const Trial check = measurer_.adopt(*candidate, record);
    problem = check.detail;
    // A time limit, a memory cap or an older hone says nothing against the record.
    if (check.outcome == Outcome::Wrong)
      bench_.database.revoke(task_.workload.key, bench_.target, record.id, problem);
  }
  if (!problem.empty()) {
    warnings_.push_back(fmt::format("record {} of {} is passed over: {}", printable(record.id),
                                    task_.workload.name, problem));
  }
}

void TaskTuner::addLead(Result<Candidate> candidate, const std::string& origin,
                        const std::string& id) {
  if (candidate && leads_.size() < kMostLeads && measuredHere_.insert(candidate->codeHash()).second)
    leads_.push_back({std::move(*candidate), origin, id});
}

void TaskTuner::addLeadsFromOtherTargets() {
  Database& database = bench_.database;
  for (const StoredTask& stored : database.tasks(task_.workload.key)) {
    if (stored.target.isSameAs(bench_.target)) continue;
    for (const Trial& record :
         database.best(task_.workload.key, stored.target, kRecordsPerOtherTarget)) {
      Result<Trace> trace = parseTrace(record.trace);
      if (trace && record.origin != "default")
        addLead(space_.sample(Sampler(trace->decisions)), "record");
    }
  }
}

void TaskTuner::addSeeds() {
  for (const ProductStage& stage : productsOf(space_.program())) {
    for (const Seed& seed :
         bench_.database.seeds({stage.rows, stage.columns, stage.depth}, kSeedsPerProduct)) {
      const auto& [rows, columns, depth] = seed.tile;
      addLead(space_.sample(Sampler(decisionsForTile(stage, bench_.target, rows, columns, depth))),
              "seed");
    }
  }
}

std::vector<Trial> TaskTuner::followLeads(int limit) {
  const auto end = leads_.begin() + std::min(limit, count(leads_));
  const std::vector<Lead> leads(std::make_move_iterator(leads_.begin()),
                                std::make_move_iterator(end));
  leads_.erase(leads_.begin(), end);
  std::vector<Candidate> candidates;
  std::ranges::transform(leads, std::back_inserter(candidates), &Lead::candidate);
  const bool referenceHolds = incumbent().has_value();
  std::vector<Trial> trials = measure(candidates, "");
  for (Trial& trial : trials) {
    const Lead& lead = *std::ranges::find(
        leads, trial.trace, [](const Lead& one) { return print(one.candidate.trace); });
    trial.origin = lead.origin;
    if (trial.outcome == Outcome::Wrong && referenceHolds && !lead.recordId.empty())
      bench_.database.revoke(task_.workload.key, bench_.target, lead.recordId, trial.detail);
  }
  return trials;
}

std::vector<Trial> TaskTuner::search(int limit) {
  for (const SimilarTrace& similar :
       bench_.database.similar(task_.workload, bench_.target, kSimilarWorkloads)) {
    if (Result<Trace> trace = parseTrace(similar.trace))
      strategy_->suggest(trace->decisions, similar.sameAnchor);
  }
  return measure(strategy_->propose(limit), "search");
}

std::vector<Trial> TaskTuner::refine(int limit) {
  return incumbent() ? measure(strategy_->refine(incumbent()->decisions, limit), "search")
                     : std::vector<Trial>();
}

std::vector<Trial> TaskTuner::measure(const std::vector<Candidate>& candidates,
                                      const std::string& origin) {
  if (candidates.empty()) return {};
  std::vector<Trial> trials = measurer_.measure(candidates);
  for (Trial& trial : trials) {
    const Candidate& candidate = *std::ranges::find(
        candidates, trial.trace, [](const Candidate& one) { return print(one.trace); });
    trial.origin = origin;
    strategy_->observe(candidate.trace, trial.codeHash, timeOf(trial));
    learn(bench_.model, task_.workload.key, trial, candidate.features);
  }
  return trials;
}

}  // namespace hone
