#include "tuner/tune.h"

#include <tbb/parallel_for.h>

#include "compiler/ops/op.h"
#include "tuner/measurer.h"

namespace hone {
namespace {

constexpr int kRoundTrials = 12;
constexpr int kRecordsToTry = 8;
constexpr int kMostTrialsRelearned = 128;

/// The search for one task, from its first round on.
class TaskTuner {
 public:
  TaskTuner(const Task& task, const Target& target, Database& database, CostModel& model,
            Runner& runner, const TuneOptions& options)
      : task_(task),
        database_(database),
        model_(model),
        space_(toProgram(*task.function), target),
        strategy_(options.makeStrategy(
            space_, model,
            options.seed ^ std::stoull(task.workload.key.substr(0, 16), nullptr, 16))),
        measurer_(space_, task.workload.key, runner, options.timeout) {}

  double bestSeconds() const { return measurer_.incumbent() ? measurer_.incumbent()->seconds : 0; }

  /// Finds the first incumbent: the best record that is right here, or else the default schedule.
  std::vector<Trial> start() {
    relearn();
    for (const Trial& record : database_.best(task_.workload.key, space_.target(), kRecordsToTry)) {
      Result<Candidate> candidate = replay(record);
      const std::string problem =
          candidate ? measurer_.adopt(*candidate, record.seconds) : candidate.reason();
      if (problem.empty()) return {};
      database_.revoke(record.id, problem);
    }
    return measure({space_.defaultCandidate()});
  }

  std::vector<Trial> search(int limit) {
    const std::vector<Candidate> candidates = strategy_->propose(limit);
    return candidates.empty() ? std::vector<Trial>() : measure(candidates);
  }

 private:
  Result<Candidate> replay(const Trial& trial) const {
    return attempt([&] { return std::move(*space_.replay(*parseTrace(trial.trace))); });
  }

  static std::optional<double> timeOf(const Trial& trial) {
    return trial.outcome == Outcome::Timed ? std::optional(trial.seconds) : std::nullopt;
  }

  void relearn() {
    const std::vector<Trial> history = database_.history(task_.workload.key, space_.target());
    for (const Trial& trial : history) {
      if (Result<Trace> trace = parseTrace(trial.trace))
        strategy_->observe(*trace, trial.codeHash, timeOf(trial));
    }
    const std::span recent =
        std::span(history).last(std::min(count(history), kMostTrialsRelearned));
    std::vector<Features> features(recent.size());
    tbb::parallel_for(0, count(recent), [&](int i) {
      if (Result<Candidate> candidate = replay(recent[i]))
        features[i] = std::move(candidate->features);
    });
    for (int i = 0; i < count(recent); ++i) {
      if (timeOf(recent[i]) && !features[i].values.empty())
        model_.add(task_.workload.key, features[i], recent[i].seconds);
    }
  }

  std::vector<Trial> measure(const std::vector<Candidate>& candidates) {
    std::vector<Trial> trials = measurer_.measure(candidates);
    database_.add(task_.workload, space_.target(), trials);
    for (int i = 0; i < count(trials); ++i) {
      strategy_->observe(candidates[i].trace, trials[i].codeHash, timeOf(trials[i]));
      if (timeOf(trials[i]))
        model_.add(task_.workload.key, candidates[i].features, trials[i].seconds);
    }
    return trials;
  }

  const Task& task_;
  Database& database_;
  CostModel& model_;
  SearchSpace space_;
  std::unique_ptr<Strategy> strategy_;
  Measurer measurer_;
};

void recordRound(TuneStatus& status, int number, const std::vector<Trial>& trials,
                 double bestSeconds) {
  TaskStatus& task = status.tasks[number];
  task.exhausted = trials.empty() && !task.history.empty();
  task.history.push_back(bestSeconds);
  task.trials += count(trials);
  status.trials += count(trials);
  status.latest = number;
  for (const Trial& trial : trials) {
    if (trial.outcome == Outcome::Timed) continue;
    ++task.failures;
    status.latestFailure = fmt::format("{}: {}", nameOf(trial.outcome), trial.detail);
  }
}

}  // namespace

double TuneStatus::modelSeconds() const {
  double total = 0;
  for (const TaskStatus& task : tasks) total += task.weight * task.best();
  return total;
}

double TuneStatus::initialModelSeconds() const {
  double total = 0;
  for (const TaskStatus& task : tasks) {
    if (!task.history.empty()) total += task.weight * std::ranges::max(task.history);
  }
  return total;
}

TuneStatus tuneTasks(const std::vector<Task>& tasks, const Target& target, Database& database,
                     const TuneOptions& options) {
  const Clock::time_point start = Clock::now();
  TuneStatus status;
  for (const Task& task : tasks) {
    const int64_t earlier = database.trialCount(task.workload.key, target);
    status.tasks.push_back({.name = task.name,
                            .weight = task.weight,
                            .flops = task.workload.flops,
                            .earlierRounds = static_cast<int>(ceilDiv(earlier, kRoundTrials))});
  }
  CostModel model;
  Runner runner;
  std::vector<std::unique_ptr<TaskTuner>> tuners(tasks.size());
  std::vector<double> secondsPerTrial(tasks.size(), 1e-9);
  while (status.trials < options.trials && secondsSince(start) < options.seconds) {
    const std::optional<int> number = nextTask(status.tasks);
    if (!number) break;
    std::unique_ptr<TaskTuner>& tuner = tuners[*number];
    std::vector<Trial> trials;
    if (!tuner) {
      tuner = std::make_unique<TaskTuner>(tasks[*number], target, database, model, runner, options);
      trials = tuner->start();
    } else {
      model.update();
      const double affordable = (options.seconds - secondsSince(start)) / secondsPerTrial[*number];
      if (affordable < 2) break;
      const Clock::time_point roundStart = Clock::now();
      trials = tuner->search(static_cast<int>(std::min(
          {1.0 * kRoundTrials, affordable, static_cast<double>(options.trials - status.trials)})));
      secondsPerTrial[*number] = secondsSince(roundStart) / kRoundTrials;
    }
    recordRound(status, *number, trials, tuner->bestSeconds());
    if (options.onRound && !options.onRound(status)) break;
  }
  return status;
}

}  // namespace hone
