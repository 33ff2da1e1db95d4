#include "tuner/fleet/driver.h"

#include <list>

#include "compiler/ops/op.h"
#include "compiler/support/base64.h"
#include "tuner/fleet/bulletin.h"

namespace hone {
namespace {

/// A round that has failed on this many nodes is probably what fails them.
constexpr int kMostAttempts = 3;

/// For a node to come back, or a new one to join, once all are lost.
constexpr double kEmptySeconds = 60;

/// Nodes end their rounds this much before the job, so that the results arrive and are confirmed.
constexpr double kReturnSeconds = 0.3;

/// A round is the driver's until it is stored, so any node can take its next step. It starts a
/// task, or it is proposed, measured and, if it has a winner, confirmed.
struct Round {
  enum Next : uint8_t { Start, Propose, Measure, Confirm };

  int task = 0;
  Next next = Start;
  int size = 1;  ///< Of the job's trials, it holds this many.
  bool refines = false;
  std::vector<Lead> leads;
  std::vector<std::string> traces;
  std::vector<Trial> trials;
  int attempts = 0;
  bool isOnReferee = false;
  double seconds = 0;  ///< That nodes have spent on it.
  Clock::time_point sent;
};

struct TaskState {
  bool isStarted = false;
  std::optional<Opening> opening;
  std::optional<Trial> best;
  Demand demand;
};

class FleetRounds {
 public:
  FleetRounds(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options,
              Roster& roster)
      : tasks_(tasks),
        job_(job),
        database_(job.database()),
        target_(job.state().target),
        options_(options),
        roster_(roster),
        ledger_(tasks, job, options),
        bulletin_(count(tasks)),
        states_(tasks.size()) {
    ledger_.setRoofline(roster.roofline());
    for (const Record& record : database_.recent(target_, CostModel::kMostSamples))
      bulletin_.addSample(record.workloadKey, record.trial);
  }

  TuneStatus run() {
    return ledger_.run([&] {
      try {
        coordinate();
      } catch (...) {
        storeUnconfirmed();
        throw;
      }
      storeUnconfirmed();
    });
  }

 private:
  void coordinate() {
    Clock::time_point lastManned = Clock::now();
    while (!ledger_.mustStop()) {
      const std::vector<int> idle = roster_.idle();
      for (const int node : idle) employ(node);
      if (running_.empty() && waiting_.empty() && (!idle.empty() || !ledger_.isOpen())) return;
      if (!roster_.isEmpty()) lastManned = Clock::now();
      require(secondsSince(lastManned) < kEmptySeconds, "every node is lost; start some again");
      if (std::optional<Report> report = roster_.receive(Fleet::kPollSeconds))
        advance(report->node, report->answer);
    }
  }

  /// Only the referee makes an incumbent: by starting a task, by confirming, or by being the first
  /// to time anything.
  bool canTake(int node, int task) const { return roster_.isReferee(node) || states_[task].best; }

  void employ(int node) {
    const auto found = std::ranges::find_if(waiting_, [&](const Round& round) {
      return round.next == Round::Confirm ? roster_.isReferee(node) : canTake(node, round.task);
    });
    if (found != waiting_.end()) {
      Round round = std::move(*found);
      waiting_.erase(found);
      return dispatch(node, std::move(round));
    }
    if (std::optional<Round> round = plan(node)) {
      ++ledger_.task(round->task).runningRounds;
      heldTrials_ += round->size;
      dispatch(node, std::move(*round));
    }
  }

  std::optional<Round> plan(int node) {
    int64_t available = job_.trialsLeft() - heldTrials_;
    if (isClosing_ || !ledger_.isOpen() || available <= 0) return std::nullopt;
    const std::optional<int> number =
        nextTask(ledger_.status().tasks, ledger_.isRefining(), [&](int task) {
          return canTake(node, task) &&
                 (states_[task].best || ledger_.task(task).runningRounds == 0);
        });
    if (!number) return std::nullopt;
    TaskState& state = states_[*number];
    if (!state.isStarted) return Round{*number};

    // Each task that has not begun may need a trial for its default schedule.
    available -= std::ranges::count_if(ledger_.status().tasks, [](const TaskStatus& task) {
      return task.history.empty() && !task.exhausted && task.runningRounds == 0;
    });
    Round round{*number, Round::Propose, ledger_.roundSize(*number, available)};
    if (round.size <= 0) return std::nullopt;
    TaskStatus& task = ledger_.task(*number);
    round.refines = ledger_.isRefining() && !task.refined && state.best;
    round.leads = takeLeads(state.opening->leads, round.size);
    task.hasLeads = !state.opening->leads.empty();
    for (const Lead& lead : round.leads) round.traces.push_back(print(lead.candidate.trace));
    if (!round.leads.empty()) round.next = Round::Measure;
    return round;
  }

  const Opening& openingOf(int number) {
    std::optional<Opening>& opening = states_[number].opening;
    if (opening) return *opening;
    const SearchSpace space(toProgram(*tasks_[number].function), target_);
    const Candidate standard = space.defaultCandidate();
    opening = openTask(database_, tasks_[number], space, standard, {},
                       [&](const Trial& trial) { bulletin_.addResult(number, trial); });
    bulletin_.claim(number, standard.codeHash());
    for (const Lead& lead : opening->leads) bulletin_.claim(number, lead.candidate.codeHash());
    return *opening;
  }

  TaskText introduce(int node, int number) const {
    const Task& task = tasks_[number];
    TaskText text{task.workload, {}, ledger_.seedOf(number) + (static_cast<uint64_t>(node) << 48)};
    for (const Tensor& constant : constantsThatMatter(toProgram(*task.function), task.constants))
      text.constants.push_back(constant.defined() ? toBase64(constant.bytes()) : "");
    return text;
  }

  void dispatch(int node, Round round) {
    constexpr double kForEver = 1e8;
    const int number = round.task;
    round.isOnReferee = roster_.isReferee(node);
    const double margin = kReturnSeconds * (round.isOnReferee ? 1 : 3);
    Order order{.duty = Duty::Measure,
                .task = number,
                .secondsLeft = std::min(ledger_.secondsLeft() - margin, kForEver),
                .traces = round.traces};
    if (bulletin_.meets(node, number)) order.introduction = {introduce(node, number)};
    if (states_[number].best) order.records = {*states_[number].best};
    if (round.next == Round::Start) {
      order.duty = Duty::Start;
      order.records = openingOf(number).ownRecords;
    } else if (round.next == Round::Propose) {
      order.duty = Duty::Propose;
      order.limit = round.size;
      order.refines = round.refines;
      bulletin_.brief(node, order);
      if (!round.refines) order.similar = similarTo(tasks_[number], target_, database_);
    }
    round.sent = Clock::now();
    running_.emplace(node, std::move(round));
    roster_.send(node, std::move(order));
  }

  void advance(int node, Answer& answer) {
    Round round = std::move(running_.extract(node).mapped());
    round.seconds += secondsSince(round.sent);
    if (answer.wasStopped) {
      isClosing_ = true;
      return giveUp(round);
    }
    if (!answer.failure.empty()) {
      if (++round.attempts < kMostAttempts) return waiting_.push_front(std::move(round));
      ledger_.noteBroken(round.task, answer.failure);
      return giveUp(round);
    }
    switch (round.next) {
      case Round::Start:
        return takeStart(round, answer);
      case Round::Propose:
        return takeProposals(node, round, answer);
      default:
        return takeTrials(round, answer);
    }
  }

  void takeStart(Round& round, Answer& answer) {
    TaskState& state = states_[round.task];
    state.isStarted = true;
    std::ranges::copy(state.opening->refusals, std::back_inserter(answer.refusals));
    for (const std::string& warning :
         settle(answer.refusals, database_, tasks_[round.task].workload, target_))
      options_.onWarning(warning);
    for (const Trial& record : state.opening->ownRecords) {
      if (record.id == answer.adoptedId) state.best = record;
    }
    takeTrials(round, answer);
  }

  /// Two nodes may think of the same candidate. Only the first gets to measure it.
  void takeProposals(int node, Round& round, const Answer& answer) {
    for (const Observation& proposal : answer.proposals) {
      if (bulletin_.claim(round.task, proposal.content)) round.traces.push_back(proposal.subject);
    }
    TaskStatus& task = ledger_.task(round.task);
    if (answer.proposals.empty()) (round.refines ? task.refined : task.exhausted) = true;
    if (round.traces.empty()) return release(round);
    heldTrials_ -= std::exchange(round.size, count(round.traces)) - count(round.traces);
    round.next = Round::Measure;
    dispatch(node, std::move(round));
  }

  void takeTrials(Round& round, Answer& answer) {
    const auto winner = std::ranges::find_if(answer.trials, &Trial::confirmed);
    const bool needsReferee = winner != answer.trials.end() && !round.isOnReferee;
    if (needsReferee) {
      round.traces = {winner->trace};
      answer.trials.erase(winner);
    }
    for (Trial& trial : answer.trials) {
      trial.origin = round.next == Round::Start ? "default" : "search";
      if (trial.confirmed) states_[round.task].best = trial;
      round.trials.push_back(std::move(trial));
    }
    if (round.isOnReferee) states_[round.task].demand = answer.demand;
    if (round.next == Round::Measure) ledger_.notePace(round.task, round.size, round.seconds);
    if (!needsReferee) return store(round);
    round.next = Round::Confirm;
    round.attempts = 0;
    waiting_.push_back(std::move(round));
  }

  void release(const Round& round) {
    --ledger_.task(round.task).runningRounds;
    heldTrials_ -= round.size;
  }

  /// A winner that could not be confirmed is left for a later job to find.
  void giveUp(Round& round) { round.trials.empty() ? release(round) : store(round); }

  void store(Round& round) {
    release(round);
    const TaskState& state = states_[round.task];
    const Workload& workload = tasks_[round.task].workload;
    creditLeads(round.leads, round.trials, state.best.has_value(), database_, workload, target_);
    RoundResult result{std::move(round.trials), {}, !state.opening->leads.empty(), roster_.load()};
    if (state.best) result.best = {state.best->seconds, state.best->speedup, state.demand};
    ledger_.record(round.task, result);
    for (const Trial& trial : result.trials) {
      bulletin_.addResult(round.task, trial);
      bulletin_.addSample(workload.key, trial);
    }
  }

  void storeUnconfirmed() {
    for (auto& [node, round] : std::exchange(running_, {})) waiting_.push_back(std::move(round));
    for (Round& round : std::exchange(waiting_, {})) giveUp(round);
  }

  const std::vector<Task>& tasks_;
  RunningJob& job_;
  Database& database_;
  const Target& target_;
  const TuneOptions& options_;
  Roster& roster_;
  Ledger ledger_;
  Bulletin bulletin_;
  std::vector<TaskState> states_;
  std::map<int, Round> running_;  ///< By node.
  std::list<Round> waiting_;
  int64_t heldTrials_ = 0;
  bool isClosing_ = false;
};

}  // namespace

TuneStatus FleetDriver::tune(const std::vector<Task>& tasks, RunningJob& job) {
  TuneStatus status = FleetRounds(tasks, job, options_, roster_).run();
  roster_.dismissAll();
  return status;
}

}  // namespace hone
