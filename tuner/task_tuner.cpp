#include "tuner/task_tuner.h"

#include "compiler/ops/op.h"

namespace hone {
namespace {

void learn(CostModel& model, const std::string& workloadKey, const Trial& trial,
           const Features& features) {
  if (timeOf(trial)) model.add(workloadKey + trial.provenance.host, features, *timeOf(trial));
}

}  // namespace

StrategyFactory strategyNamed(const std::string& name) {
  return name == "random"       ? makeUnguidedSearch
         : name == "gridsearch" ? makeGridSearch
         : name == "ga"         ? makeGeneticSearch
                                : makeEvolutionarySearch;
}

uint64_t seedFor(const Task& task, uint64_t seed) {
  return seed ^ std::stoull(task.workload.key.substr(0, 16), nullptr, 16);
}

std::optional<double> timeOf(const Trial& trial) {
  const bool counts = trial.outcome == Outcome::Timed && trial.speedup > 0 && trial.revoked.empty();
  return counts ? std::optional(1 / trial.speedup) : std::nullopt;
}

std::vector<SimilarTrace> similarTo(const Task& task, const Target& target, Database& database) {
  constexpr int kSimilarWorkloads = 8;
  return database.similar(task.workload, target, kSimilarWorkloads);
}

void suggest(const std::vector<SimilarTrace>& traces, Strategy& strategy) {
  for (const SimilarTrace& similar : traces) {
    if (Result<Trace> trace = parseTrace(similar.trace))
      strategy.suggest(trace->decisions, similar.sameAnchor);
  }
}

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
  const Candidate standard = space_.defaultCandidate();
  Opening opening =
      openTask(bench_.database, task_, space_, standard, options, [&](const Trial& trial) {
        if (Result<Trace> trace = parseTrace(trial.trace))
          strategy_->observe(*trace, trial.codeHash, timeOf(trial));
      });
  adoptFirstValid(opening.ownRecords, space_, standard, measurer_, opening.refusals);
  warnings_ = settle(opening.refusals, bench_.database, task_.workload, bench_.target);
  leads_ = std::move(opening.leads);
  return incumbent() ? std::vector<Trial>() : measure({standard}, "default");
}

std::vector<Trial> TaskTuner::followLeads(int limit) {
  const std::vector<Lead> leads = takeLeads(leads_, limit);
  std::vector<Candidate> candidates;
  std::ranges::transform(leads, std::back_inserter(candidates), &Lead::candidate);
  const bool referenceHolds = incumbent().has_value();
  std::vector<Trial> trials = measure(candidates, "");
  creditLeads(leads, trials, referenceHolds, bench_.database, task_.workload, bench_.target);
  return trials;
}

std::vector<Trial> TaskTuner::search(int limit) {
  suggest(similarTo(task_, bench_.target, bench_.database), *strategy_);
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
  for (const Candidate& candidate : candidates) {
    const auto trial = std::ranges::find(trials, print(candidate.trace), &Trial::trace);
    if (trial == trials.end()) continue;
    trial->origin = origin;
    strategy_->observe(candidate.trace, trial->codeHash, timeOf(*trial));
    learn(bench_.model, task_.workload.key, *trial, candidate.features);
  }
  return trials;
}

}  // namespace hone
