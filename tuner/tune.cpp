#include "tuner/tune.h"

#include "tuner/ledger.h"
#include "tuner/smoke_trial.h"

namespace hone {
namespace {

class Rounds {
 public:
  Rounds(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options,
         Runner& runner)
      : tasks_(tasks),
        job_(job),
        options_(options),
        ledger_(tasks, job, options),
        bench_{job.state().target, job.database(), learnFrom(job.database(), job.state().target),
               runner, options.sampling},
        tuners_(tasks.size()),
        outerStop_(
            std::exchange(runner.options().mustStop, [this] { return ledger_.mustStop(); })) {}

  ~Rounds() { bench_.runner.options().mustStop = std::move(outerStop_); }

  TuneStatus run() {
    return ledger_.run([&] {
      while (!isOver_ && ledger_.isOpen()) {
        const std::optional<int> number = nextTask(ledger_.status().tasks, ledger_.isRefining());
        if (!number) break;
        if (std::optional<std::vector<Trial>> trials = attemptRound(*number))
          record(*number, std::move(*trials));
      }
    });
  }

 private:
  /// A round that breaks ends the job only if the set-up has broken too.
  std::optional<std::vector<Trial>> attemptRound(int number) {
    std::string problem;
    try {
      return tuners_[number] ? goOn(number) : start(number);
    } catch (const WorkerUnreachable&) {
      throw;
    } catch (const std::bad_alloc&) {
      problem = "out of memory";
    } catch (const std::exception& error) {
      problem = error.what();
    }
    bench_.runner.restart();
    runSmokeTrial(bench_.target, bench_.runner);
    ledger_.noteBroken(number, problem);
    return std::nullopt;
  }

  /// Interpreting a task for its reference cannot be cut short, so it must fit the budget.
  std::optional<std::vector<Trial>> start(int number) {
    constexpr double kFewestFlopsToJudge = 1e7;
    TaskStatus& task = ledger_.task(number);
    if (startedFlops_ >= kFewestFlopsToJudge &&
        task.flops * startSeconds_ / startedFlops_ > ledger_.secondsLeft()) {
      task.exhausted = true;
      return std::nullopt;
    }
    const Clock::time_point begin = Clock::now();
    auto tuner = std::make_unique<TaskTuner>(tasks_[number], bench_, options_.makeStrategy,
                                             ledger_.seedOf(number));
    startSeconds_ += secondsSince(begin);
    startedFlops_ += task.flops;
    std::vector<Trial> trials = tuner->start();
    for (const std::string& warning : tuner->warnings()) options_.onWarning(warning);
    tuners_[number] = std::move(tuner);
    return trials;
  }

  std::optional<std::vector<Trial>> goOn(int number) {
    TaskTuner& tuner = *tuners_[number];
    TaskStatus& task = ledger_.task(number);
    if (!ledger_.hasRoofline()) ledger_.setRoofline(measureRoofline(bench_.target, bench_.runner));
    bench_.model.update();
    const int limit = ledger_.roundSize(number, job_.trialsLeft());
    isOver_ = limit == 0 || ledger_.mustStop();
    if (isOver_) return std::nullopt;

    const Clock::time_point begin = Clock::now();
    const bool refines = ledger_.isRefining() && !task.refined;
    std::vector<Trial> trials = task.hasLeads ? tuner.followLeads(limit)
                                : refines     ? tuner.refine(limit)
                                              : tuner.search(limit);
    if (!task.hasLeads) (refines ? task.refined : task.exhausted) = trials.empty();
    ledger_.notePace(number, limit, secondsSince(begin));
    return trials;
  }

  void record(int number, std::vector<Trial> trials) {
    const TaskTuner& tuner = *tuners_[number];
    RoundResult round{std::move(trials), {}, tuner.hasLeads(), bench_.runner.workerLoad()};
    if (const std::optional<Incumbent>& best = tuner.incumbent())
      round.best = {best->seconds, best->speedup, best->demand};
    ledger_.record(number, round);
  }

  const std::vector<Task>& tasks_;
  RunningJob& job_;
  const TuneOptions& options_;
  Ledger ledger_;
  TuningBench bench_;
  std::vector<std::unique_ptr<TaskTuner>> tuners_;
  std::function<bool()> outerStop_;
  double startSeconds_ = 0;
  double startedFlops_ = 0;
  bool isOver_ = false;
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

TuneStatus tuneTasks(const std::vector<Task>& tasks, RunningJob& job, const TuneOptions& options,
                     Runner& runner) {
  return Rounds(tasks, job, options, runner).run();
}

}  // namespace hone
