#include "tuner/job/ledger.h"

#include <cmath>

#include "tuner/task/orders.h"

namespace hone {
namespace {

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
  for (const Trial& record : database.bestFromHome(task.workload.key, state.target, 1)) {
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

}  // namespace

Ledger::Ledger(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options)
    : tasks_(tasks), job_(job), options_(options), efforts_(tasks.size()) {
  for (const Task& task : tasks) {
    TaskStatus& status = status_.tasks.emplace_back(statusOf(task, job));
    if (const auto spare = options.spareWeights.find(task.workload.key);
        spare != options.spareWeights.end())
      status.spareWeight = spare->second;
  }
  status_.trials = job.state().trials;
}

bool Ledger::isOpen() const {
  const bool isHopeless = status_.trials >= kMostTrialsWithoutResult && status_.validTasks() == 0;
  return !mustStop() && job_.trialsLeft() > 0 && !isHopeless &&
         (options_.usesBudget || !status_.isSettled());
}

bool Ledger::isRefining() const {
  const auto isLate = [](double spent, double left) {
    return spent >= kRefineFrom * (spent + left);
  };
  return isLate(job_.spentSeconds(), secondsLeft()) ||
         isLate(static_cast<double>(status_.trials), static_cast<double>(job_.trialsLeft()));
}

uint64_t Ledger::seedOf(int number) const {
  return options_.seed + (static_cast<uint64_t>(status_.tasks[number].earlierRounds) << 32);
}

int Ledger::roundSize(int number, int64_t available) const {
  const Effort& effort = efforts_[number];
  const double affordable =
      secondsLeft() / (effort.secondsPerTrial > 0 ? effort.secondsPerTrial : slowestTrialSeconds_);
  if (affordable < 2) return 0;
  const int patience = options_.earlyStopping > 0
                           ? options_.earlyStopping - status_.tasks[number].trialsSinceGain
                           : kRoundTrials;
  return static_cast<int>(
      std::min({1.0 * kRoundTrials, 1.0 * patience, affordable, static_cast<double>(available)}));
}

void Ledger::notePace(int number, int trials, double seconds) {
  efforts_[number].secondsPerTrial = seconds / std::max(trials, kRoundTrials / 2);
  slowestTrialSeconds_ = std::max(slowestTrialSeconds_, efforts_[number].secondsPerTrial);
}

void Ledger::noteBroken(int number, const std::string& problem) {
  options_.onWarning(fmt::format("a round of {} failed: {}", task(number).name, problem));
  status_.latestFailure = problem;
  if (++efforts_[number].brokenRounds >= kMostBrokenRounds) task(number).exhausted = true;
}

void Ledger::setRoofline(const std::optional<Roofline>& roofline) {
  roofline_ = roofline.value_or(Roofline{HUGE_VAL, HUGE_VAL, HUGE_VAL});
  if (roofline) job_.state().peakFlops = roofline->flops;
}

void Ledger::record(int number, RoundResult& round) {
  const TuneStatus before = status_;
  advance(number, round);
  Job& state = job_.state();
  for (Trial& trial : round.trials) {
    trial.job = state.id;
    noise_.add(trial);
  }
  const bool wasQuiet = noiseWarning(state).empty();
  noise_.report(round.load, state);
  if (wasQuiet && !noiseWarning(state).empty() && !std::exchange(warnedOfNoise_, true))
    options_.onWarning(noiseWarning(state));
  const auto isKnown = [](const TaskStatus& task) { return task.best() > 0 || task.failures > 0; };
  if (std::ranges::all_of(status_.tasks, isKnown))
    addMilestone(state.milestones, {status_.seconds, status_.modelSeconds()});
  state.trials = status_.trials;
  try {
    job_.database().transaction([&] {
      job_.database().add(tasks_[number].workload, state.target, round.trials);
      job_.save();
    });
  } catch (const Error&) {
    status_ = before;
    state.trials = status_.trials;
    throw;
  }
  options_.onRound(status_);
}

void Ledger::correctScale(TaskStatus& task, const std::vector<Trial>& trials) {
  std::vector<double> scales;
  for (const Trial& trial : trials) {
    if (trial.outcome == Outcome::Timed && !trial.samples.empty())
      scales.push_back(median(trial.samples) / trial.seconds);
  }
  const double before = status_.modelSeconds();
  if (scales.empty() || before == 0) return;
  task.correctScale(median(scales));
  // A correction is no gain.
  for (Milestone& milestone : job_.state().milestones)
    milestone.modelSeconds *= status_.modelSeconds() / before;
}

void Ledger::advance(int number, const RoundResult& round) {
  TaskStatus& task = status_.tasks[number];
  const std::optional<Standing>& best = round.best;
  const double seconds = best ? task.scale * best->seconds : 0;
  if (best && seconds != task.best()) task.refined = false;
  task.addRound(seconds);
  correctScale(task, round.trials);
  if (best) task.speedup = best->speedup;
  if (best && roofline_) {
    task.rooflineSeconds = roofline_->seconds(best->demand);
    task.isBoundByArithmetic =
        task.rooflineSeconds > 0 &&
        roofline_->seconds({.flops = best->demand.flops}) == task.rooflineSeconds;
  }
  task.hasLeads = round.hasLeads;
  task.trials += count(round.trials);
  int& sinceGain = task.trialsSinceGain;
  sinceGain =
      std::ranges::any_of(round.trials, &Trial::confirmed) ? 0 : sinceGain + count(round.trials);
  if (options_.earlyStopping > 0 && sinceGain >= options_.earlyStopping) task.exhausted = true;
  status_.trials += count(round.trials);
  status_.seconds = job_.spentSeconds();
  status_.latest = number;
  for (const Trial& trial : round.trials) {
    status_.seedsMeasured += trial.origin == "seed" ? 1 : 0;
    if (trial.outcome == Outcome::Timed) continue;
    ++task.failures;
    status_.latestFailure = fmt::format("{}: {}", nameOf(trial.outcome), trial.detail);
  }
}

TuneStatus Ledger::run(const std::function<void()>& rounds) {
  try {
    rounds();
  } catch (const Stopped&) {
    // What was running is abandoned; everything before it is stored.
    status_.stopCause.clear();
  } catch (const Error& error) {
    status_.stopCause = error.what();
  } catch (const WorkerUnreachable& error) {
    status_.stopCause = error.what();
  }
  status_.seconds = job_.spentSeconds();
  return status_;
}

}  // namespace hone
