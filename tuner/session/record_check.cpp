#include "tuner/session/record_check.h"

#include "compiler/support/text.h"
#include "database/database.h"
#include "extract/tasks.h"
#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

class RecordChecker {
 public:
  void operator()(const Workload& workload) { workloads_.emplace(workload.key, workload); }

  void operator()(const Record& record) {
    ++result.trials;
    const Trial& trial = record.trial;
    if (trial.id != fingerprintOf(record))
      note(fmt::format("record {} was changed after it was written", quote(trial.id)));
    if (!trial.isWinner()) return;
    ++result.winners;
    const Provenance own = Provenance::now();
    result.winnersFromElsewhere += trial.provenance.isFrom(own.host) ? 0 : 1;
    const Workload& workload = workloads_.at(record.workloadKey);
    const Result<Candidate> exact =
        attempt([&] { return *readerOf(workload, record.target).exact(trial); });
    if (exact) return;
    ++result.hints;
    // What another release wrote may well have gone out of use.
    if (trial.provenance.honeVersion == own.honeVersion &&
        trial.provenance.codegenVersion == own.codegenVersion) {
      note(fmt::format("record {} of {} does not replay: {}", quote(trial.id), workload.name,
                       exact.reason()));
    }
  }

  void operator()(const Seed&) {}
  void operator()(const RoundingPart& /*part*/) const {}
  void operator()(const Job&) {}
  void operator()(const ParetoFront& /*front*/) {}

  void note(const std::string& problem) {
    constexpr int kMostListed = 100;
    if (++result.problems <= kMostListed) result.listed.push_back(printable(problem));
  }

  RecordCheck result;

 private:
  const TraceReader& readerOf(const Workload& workload, const Target& target) {
    if (readerKey_ != workload.key || !space_->target().isSameAs(target)) {
      readerKey_.clear();
      reader_.emplace(space_.emplace(*taskOf(workload).function, resolveStored(target)));
      readerKey_ = workload.key;
    }
    return *reader_;
  }

  std::map<std::string, Workload> workloads_;
  std::string readerKey_;
  std::optional<SearchSpace> space_;
  std::optional<TraceReader> reader_;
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
