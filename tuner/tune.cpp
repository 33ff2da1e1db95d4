#include "tuner/tune.h"

#include <cmath>

#include "tuner/noise.h"
#include "tuner/roofline.h"
#include "tuner/smoke_trial.h"

namespace hone {
namespace {

constexpr int kRoundTrials = 12;

/// The share of the budget after which the winners are refined.
constexpr double kRefineFrom = 0.8;

/// A job gives up after this many trials if none was valid.
constexpr int kMostTrialsWithoutResult = 36;

/// A task is given up after this many rounds that could not even be built.
constexpr int kMostBrokenRounds = 3;

TaskStatus statusOf(const Task& task, RunningJob& job) {
  Database& database = job.database();
  const Job& state = job.state();
  TaskStatus status{
      .name = task.workload.name, .weight = task.weight, .flops = task.workload.flops};
  for (const Tally& tally : database.tally(task.workload.key, state.target))
    status.earlierRounds += static_cast<int>(ceilDiv(tally.trials, kRoundTrials));
  for (const Tally& tally : database.tally(task.workload.key, state.target, state.id)) {
    status.trials += static_cast<int>(tally.trials);
    status.failures += tally.outcome == Outcome::Timed ? 0 : static_cast<int>(tally.trials);
  }
  for (const Trial& record : database.best(task.workload.key, state.target, 1)) {
    if (!record.provenance.isLocal()) continue;
    status.storedSeconds = record.seconds;
    status.speedup = record.speedup;
  }
  return status;
}

void addMilestone(std::vector<Milestone>& milestones, const Milestone& latest) {
  constexpr size_t kMostMilestones = 256;
  if (!milestones.empty() && milestones.back().modelSeconds == latest.modelSeconds) return;
  if (milestones.size() >= kMostMilestones) {
    size_t position = 0;
    std::erase_if(milestones, [&](const Milestone&) { return position++ % 2 == 1; });
  }
  milestones.push_back(latest);
}

class Rounds {
 public:
  Rounds(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options)
      : tasks_(tasks),
        job_(job),
        options_(options),
        bench_{job.state().target, job.database(), learnFrom(job.database(), job.state().target),
               Runner(options.workerMemoryBytes, [this] { return mustStop(); }), options.sampling},
        searches_(tasks.size()) {
    for (const Task& task : tasks) status_.tasks.push_back(statusOf(task, job));
    status_.trials = job.state().trials;
  }

  TuneStatus run() && {
    try {
      while (!mustStop() && job_.trialsLeft() > 0 && !isHopeless()) {
        const std::optional<int> number = nextTask(status_.tasks, isRefining());
        if (!number) break;
        if (std::optional<std::vector<Trial>> trials = attemptRound(*number))
          record(*number, *trials);
      }
    } catch (const Error& error) {
      status_.stopCause = error.what();
    }
    status_.seconds = job_.spentSeconds();
    return std::move(status_);
  }

 private:
  struct Search {
    std::unique_ptr<TaskTuner> tuner;
    double secondsPerTrial = 0;
    int trialsSinceGain = 0;
    int brokenRounds = 0;
  };

  double secondsLeft() const { return job_.secondsLeft() - options_.reservedSeconds; }
  bool mustStop() const { return isOver_ || options_.isInterrupted() || secondsLeft() <= 0; }

  bool isHopeless() const {
    return status_.trials >= kMostTrialsWithoutResult && status_.validTasks() == 0;
  }

  bool isRefining() const {
    const auto isLate = [](double spent, double left) {
      return spent >= kRefineFrom * (spent + left);
    };
    return isLate(job_.spentSeconds(), secondsLeft()) ||
           isLate(static_cast<double>(status_.trials), static_cast<double>(job_.trialsLeft()));
  }

  /// A round that breaks ends the job only if the set-up has broken too.
  std::optional<std::vector<Trial>> attemptRound(int number) {
    std::string problem;
    try {
      return searches_[number].tuner ? goOn(number) : start(number);
    } catch (const Stopped&) {
      return std::nullopt;
    } catch (const std::bad_alloc&) {
      problem = "out of memory";
    } catch (const std::exception& error) {
      problem = error.what();
    }
    bench_.runner.restart();
    runSmokeTrial(bench_.target, options_.workerMemoryBytes);
    options_.onWarning(
        fmt::format("a round of {} failed: {}", status_.tasks[number].name, problem));
    status_.latestFailure = problem;
    status_.tasks[number].exhausted = ++searches_[number].brokenRounds >= kMostBrokenRounds;
    return std::nullopt;
  }

  /// Interpreting a task for its reference cannot be cut short, so it must fit the budget.
  std::optional<std::vector<Trial>> start(int number) {
    constexpr double kFewestFlopsToJudge = 1e7;
    TaskStatus& task = status_.tasks[number];
    if (startedFlops_ >= kFewestFlopsToJudge &&
        task.flops * startSeconds_ / startedFlops_ > secondsLeft()) {
      task.exhausted = true;
      return std::nullopt;
    }
    const Clock::time_point begin = Clock::now();
    // A job that goes on must not draw the same random candidates again.
    auto tuner = std::make_unique<TaskTuner>(
        tasks_[number], bench_, options_.makeStrategy,
        options_.seed + (static_cast<uint64_t>(task.earlierRounds) << 32));
    startSeconds_ += secondsSince(begin);
    startedFlops_ += task.flops;
    std::vector<Trial> trials = tuner->start();
    for (const std::string& warning : tuner->warnings()) options_.onWarning(warning);
    searches_[number].tuner = std::move(tuner);
    return trials;
  }

  std::optional<std::vector<Trial>> goOn(int number) {
    Search& search = searches_[number];
    TaskStatus& task = status_.tasks[number];
    if (!roofline_) measureMachine();
    bench_.model.update();
    const double affordable = secondsLeft() / (search.secondsPerTrial > 0 ? search.secondsPerTrial
                                                                          : slowestTrialSeconds_);
    isOver_ = affordable < 2;
    if (mustStop()) return std::nullopt;
    const int patience =
        options_.earlyStopping > 0 ? options_.earlyStopping - search.trialsSinceGain : kRoundTrials;
    const auto limit = static_cast<int>(std::min(
        {1.0 * kRoundTrials, 1.0 * patience, affordable, static_cast<double>(job_.trialsLeft())}));

    const Clock::time_point begin = Clock::now();
    const bool refines = isRefining() && !task.refined;
    std::vector<Trial> trials = task.hasLeads ? search.tuner->followLeads(limit)
                                : refines     ? search.tuner->refine(limit)
                                              : search.tuner->search(limit);
    if (!task.hasLeads) (refines ? task.refined : task.exhausted) = trials.empty();
    search.secondsPerTrial = secondsSince(begin) / std::max(limit, kRoundTrials / 2);
    slowestTrialSeconds_ = std::max(slowestTrialSeconds_, search.secondsPerTrial);
    search.trialsSinceGain =
        std::ranges::any_of(trials, &Trial::confirmed) ? 0 : search.trialsSinceGain + count(trials);
    if (options_.earlyStopping > 0 && search.trialsSinceGain >= options_.earlyStopping)
      task.exhausted = true;
    return trials;
  }

  /// Without a roofline, no task ever counts as finished, which costs only time.
  void measureMachine() {
    try {
      roofline_ = measureRoofline(bench_.target, bench_.runner);
      job_.state().peakFlops = roofline_->flops;
    } catch (const KernelFailure&) {
      roofline_ = Roofline{HUGE_VAL, HUGE_VAL, HUGE_VAL};
    }
  }

  void record(int number, std::vector<Trial>& trials) {
    TuneStatus next = status_;
    advance(next, number, trials);
    Job& state = job_.state();
    for (Trial& trial : trials) {
      trial.job = state.id;
      noise_.add(trial);
    }
    const bool wasQuiet = noiseWarning(state).empty();
    noise_.report(bench_.runner.workerLoad(), state);
    if (wasQuiet && !noiseWarning(state).empty() && !std::exchange(warnedOfNoise_, true))
      options_.onWarning(noiseWarning(state));
    const auto isKnown = [](const TaskStatus& task) {
      return task.best() > 0 || task.failures > 0;
    };
    if (std::ranges::all_of(next.tasks, isKnown))
      addMilestone(state.milestones, {next.seconds, next.modelSeconds()});
    state.trials = next.trials;
    try {
      job_.database().transaction([&] {
        job_.database().add(tasks_[number].workload, bench_.target, trials);
        job_.save();
      });
    } catch (const Error&) {
      state.trials = status_.trials;
      throw;
    }
    status_ = std::move(next);
    options_.onRound(status_);
  }

  void advance(TuneStatus& status, int number, const std::vector<Trial>& trials) const {
    TaskStatus& task = status.tasks[number];
    const TaskTuner& tuner = *searches_[number].tuner;
    const std::optional<Incumbent>& incumbent = tuner.incumbent();
    if (incumbent && incumbent->seconds != task.best()) task.refined = false;
    task.addRound(incumbent ? incumbent->seconds : 0);
    if (incumbent) task.speedup = incumbent->speedup;
    if (incumbent && roofline_) task.rooflineSeconds = roofline_->seconds(incumbent->demand);
    task.hasLeads = tuner.hasLeads();
    task.trials += count(trials);
    status.trials += count(trials);
    status.seconds = job_.spentSeconds();
    status.latest = number;
    for (const Trial& trial : trials) {
      status.seedsMeasured += trial.origin == "seed" ? 1 : 0;
      if (trial.outcome == Outcome::Timed) continue;
      ++task.failures;
      status.latestFailure = fmt::format("{}: {}", nameOf(trial.outcome), trial.detail);
    }
  }

  const std::vector<Task>& tasks_;
  RunningJob& job_;
  const TuneOptions& options_;
  TuningBench bench_;
  std::vector<Search> searches_;
  std::optional<Roofline> roofline_;
  NoiseMeter noise_;
  TuneStatus status_;
  double slowestTrialSeconds_ = 0.05;  ///< Stands for a task that has had no round yet.
  double startSeconds_ = 0;
  double startedFlops_ = 0;
  bool isOver_ = false;
  bool warnedOfNoise_ = false;
};

}  // namespace

double TuneStatus::modelSeconds() const {
  double total = 0;
  for (const TaskStatus& task : tasks) total += task.weight * task.best();
  return total;
}

double TuneStatus::untunedModelSeconds() const {
  double total = 0;
  for (const TaskStatus& task : tasks) total += task.weight * task.best() * task.speedup;
  return total;
}

int TuneStatus::validTasks() const {
  return static_cast<int>(
      std::ranges::count_if(tasks, [](const TaskStatus& task) { return task.best() > 0; }));
}

TuneStatus tuneTasks(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options) {
  return Rounds(tasks, job, options).run();
}

}  // namespace hone
