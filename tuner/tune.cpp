#include "tuner/tune.h"

#include "tuner/roofline.h"

namespace hone {
namespace {

constexpr int kRoundTrials = 12;

/// The share of the budget after which the winners are refined.
constexpr double kRefineFrom = 0.8;

class Job {
 public:
  Job(const std::vector<Task>& tasks, const Target& target, Database& database,
      const TuneOptions& options)
      : tasks_(tasks),
        options_(options),
        bench_{target, database, learnFrom(database, target), Runner()},
        tuners_(tasks.size()),
        secondsPerTrial_(tasks.size(), 1e-9) {
    for (const Task& task : tasks) {
      const int64_t earlier = database.trialCount(task.workload.key, target);
      status_.tasks.push_back({.name = task.name,
                               .weight = task.weight,
                               .flops = task.workload.flops,
                               .earlierRounds = static_cast<int>(ceilDiv(earlier, kRoundTrials))});
    }
  }

  TuneStatus run() && {
    while (spent() < 1) {
      const std::optional<int> number = nextTask(status_.tasks, spent() >= kRefineFrom);
      if (!number || !runRound(*number) || (options_.onRound && !options_.onRound(status_))) break;
    }
    return std::move(status_);
  }

 private:
  double spent() const {
    return std::max(static_cast<double>(status_.trials) / static_cast<double>(options_.trials),
                    secondsSince(start_) / std::max(options_.seconds, 1e-9));
  }

  /// False if the time that is left would not pay for a round.
  bool runRound(int number) {
    std::unique_ptr<TaskTuner>& tuner = tuners_[number];
    if (!tuner) {
      tuner = std::make_unique<TaskTuner>(tasks_[number], bench_, options_.makeStrategy,
                                          options_.seed, options_.timeout);
      record(number, tuner->start());
      return true;
    }
    if (!roofline_) roofline_ = measureRoofline(bench_.target, bench_.runner);
    bench_.model.update();
    const double affordable = (options_.seconds - secondsSince(start_)) / secondsPerTrial_[number];
    if (affordable < 2) return false;
    const auto trialsLeft = static_cast<double>(options_.trials - status_.trials);
    const auto limit = static_cast<int>(std::min({1.0 * kRoundTrials, affordable, trialsLeft}));

    const Clock::time_point roundStart = Clock::now();
    TaskStatus& task = status_.tasks[number];
    const bool refines = spent() >= kRefineFrom && !task.refined;
    const std::vector<Trial> trials = refines ? tuner->refine(limit) : tuner->search(limit);
    (refines ? task.refined : task.exhausted) = trials.empty();
    secondsPerTrial_[number] = secondsSince(roundStart) / kRoundTrials;
    record(number, trials);
    return true;
  }

  void record(int number, const std::vector<Trial>& trials) {
    TaskStatus& task = status_.tasks[number];
    const std::optional<Incumbent>& incumbent = tuners_[number]->incumbent();
    if (incumbent && incumbent->seconds != task.best()) task.refined = false;
    task.history.push_back(incumbent ? incumbent->seconds : 0);
    if (incumbent && roofline_) task.rooflineSeconds = roofline_->seconds(incumbent->demand);
    task.trials += count(trials);
    status_.trials += count(trials);
    status_.latest = number;
    for (const Trial& trial : trials) {
      if (trial.outcome == Outcome::Timed) continue;
      ++task.failures;
      status_.latestFailure = fmt::format("{}: {}", nameOf(trial.outcome), trial.detail);
    }
  }

  const std::vector<Task>& tasks_;
  const TuneOptions& options_;
  Clock::time_point start_ = Clock::now();
  TuningBench bench_;
  std::vector<std::unique_ptr<TaskTuner>> tuners_;
  std::vector<double> secondsPerTrial_;
  std::optional<Roofline> roofline_;
  TuneStatus status_;
};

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
  return Job(tasks, target, database, options).run();
}

}  // namespace hone
