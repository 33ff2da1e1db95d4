#include "tuner/session/record_check.h"

#include "compiler/support/text.h"
#include "database/database.h"
#include "extract/tasks.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

class RecordChecker {
 public:
  void operator()(const Workload& workload) {
    Result<Task> task = attempt([&] { return taskOf(workload); });
    if (task) {
      tasks_.emplace(workload.key, std::move(*task));
    } else {
      note(task.reason());
    }
  }

  void operator()(const Record& record) {
    ++result.trials;
    const Trial& trial = record.trial;
    if (trial.id != fingerprintOf(record))
      note(fmt::format("record {} was changed after it was written", quote(trial.id)));
    if (!trial.isWinner() || !tasks_.contains(record.workloadKey)) return;
    ++result.winners;
    result.winnersFromElsewhere += trial.provenance.isFrom(Provenance::now().host) ? 0 : 1;
    const Task& task = tasks_.at(record.workloadKey);
    if (spaceKey_ != record.workloadKey) {
      spaceKey_ = record.workloadKey;
      space_.emplace(*task.function, target_);
      standard_ = space_->defaultCandidate();
    }
    if (const Result<Candidate> replayed = replayStored(*space_, trial.trace, *standard_);
        !replayed) {
      note(fmt::format("record {} of {} does not replay: {}", quote(trial.id), task.workload.name,
                       replayed.reason()));
    }
  }

  void operator()(const Seed&) {}
  void operator()(const Job&) {}
  void operator()(const Front& /*front*/) {}
  void operator()(const Grouping& /*grouping*/) {}

  void note(const std::string& problem) {
    constexpr int kMostListed = 100;
    if (++result.problems <= kMostListed) result.listed.push_back(printable(problem));
  }

  RecordCheck result;

 private:
  Target target_ = parseTarget("llvm");  ///< Whether a trace replays does not depend on it.
  std::map<std::string, Task> tasks_;
  std::string spaceKey_;
  std::optional<SearchSpace> space_;
  std::optional<Candidate> standard_;
};

}  // namespace

RecordCheck checkDatabase(const std::string& path) {
  RecordChecker checker;
  try {
    Database database(path, Database::Mode::Read);
    for (const std::string& problem : database.structuralProblems()) checker.note(problem);
    database.forEach({.sorted = true}, [&](const Entry& entry) { std::visit(checker, entry); });
  } catch (const Error& error) {
    checker.result.readFailure = error.what();
    checker.note(error.what());
  }
  return checker.result;
}

}  // namespace hone
