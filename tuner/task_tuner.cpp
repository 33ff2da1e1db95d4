#include "tuner/task_tuner.h"

#include "compiler/ops/op.h"

namespace hone {
namespace {

constexpr int kRecordsToTry = 8;

constexpr int kSimilarWorkloads = 8;

std::optional<double> timeOf(const Trial& trial) {
  return trial.outcome == Outcome::Timed ? std::optional(trial.seconds) : std::nullopt;
}

/// By the workload rather than its position, so that a task is searched alike in every model.
uint64_t seedFor(const Task& task, uint64_t seed) {
  return seed ^ std::stoull(task.workload.key.substr(0, 16), nullptr, 16);
}

}  // namespace

CostModel learnFrom(Database& database, const Target& target) {
  CostModel model;
  for (const StoredSample& sample : database.recentSamples(target, CostModel::kMostSamples)) {
    if (const std::optional<Features> features = parseFeatures(sample.features))
      model.add(sample.workloadKey, *features, sample.seconds);
  }
  return model;
}

TaskTuner::TaskTuner(const Task& task, TuningBench& bench, const StrategyFactory& makeStrategy,
                     uint64_t seed, double timeout)
    : task_(task),
      bench_(bench),
      space_(toProgram(*task.function), bench.target),
      strategy_(makeStrategy(space_, bench.model, seedFor(task, seed))),
      measurer_(space_, task.workload.key, bench.runner, timeout, task.constants) {}

std::vector<Trial> TaskTuner::start() {
  for (const Trial& trial : bench_.database.history(task_.workload.key, bench_.target)) {
    if (Result<Trace> trace = parseTrace(trial.trace))
      strategy_->observe(*trace, trial.codeHash, timeOf(trial));
  }
  for (const Trial& record :
       bench_.database.best(task_.workload.key, bench_.target, kRecordsToTry)) {
    Result<Candidate> candidate = replay(record);
    const std::string problem =
        candidate ? measurer_.adopt(*candidate, record.seconds) : candidate.reason();
    if (problem.empty()) return {};
    bench_.database.revoke(record.id, problem);
  }
  return measure({space_.defaultCandidate()});
}

std::vector<Trial> TaskTuner::search(int limit) {
  for (const SimilarTrace& similar :
       bench_.database.similar(task_.workload, bench_.target, kSimilarWorkloads)) {
    if (Result<Trace> trace = parseTrace(similar.trace))
      strategy_->suggest(trace->decisions, similar.sameAnchor);
  }
  return measure(strategy_->propose(limit));
}

std::vector<Trial> TaskTuner::refine(int limit) {
  return incumbent() ? measure(strategy_->refine(incumbent()->decisions, limit))
                     : std::vector<Trial>();
}

Result<Candidate> TaskTuner::replay(const Trial& trial) const {
  return attempt([&] { return std::move(*space_.replay(*parseTrace(trial.trace))); });
}

std::vector<Trial> TaskTuner::measure(const std::vector<Candidate>& candidates) {
  if (candidates.empty()) return {};
  std::vector<Trial> trials = measurer_.measure(candidates);
  bench_.database.add(task_.workload, bench_.target, trials);
  for (int i = 0; i < count(trials); ++i) {
    strategy_->observe(candidates[i].trace, trials[i].codeHash, timeOf(trials[i]));
    if (timeOf(trials[i]))
      bench_.model.add(task_.workload.key, candidates[i].features, trials[i].seconds);
  }
  return trials;
}

}  // namespace hone
