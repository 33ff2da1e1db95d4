#include "tuner/job/finalists.h"

#include <set>

#include "search/strategies/strategy.h"

namespace hone {
namespace {

/// A trial is a finalist if it is within this of the best, alone.
constexpr double kCloseLoss = 1.1;

size_t formOf(const Trial& trial) {
  Result<Trace> trace = parseTrace(trial.trace);
  return trace ? hashOfForm(*trace) : 0;
}

void promote(Trial trial, double speedup, const AppliedTask& applied, Job& job,
             Database& database) {
  const Trial& best = applied.record.value();
  trial.seconds = best.seconds / speedup;
  trial.speedup = best.speedup * speedup;
  trial.samples.clear();
  trial.incumbentSamples.clear();
  trial.features.clear();  // The cost model has its first measurement.
  trial.confirmed = true;
  trial.origin = "model";
  trial.job = job.id;
  trial.provenance.unixTime = Provenance::now().unixTime;
  std::vector<Trial> trials{std::move(trial)};
  database.add(applied.task.workload, job.target, trials);
  ++job.trials;
}

}  // namespace

std::vector<Trial> runnersUp(Database& database, const std::string& workloadKey,
                             const Target& target, const Trial& best, int limit) {
  std::vector<Trial> close;
  std::set<std::string> excluded{best.codeHash};
  database.forEachTrial(workloadKey, target, [&](const Trial& trial) {
    if (!trial.revoked.empty() || trial.origin == "default") excluded.insert(trial.codeHash);
    if (trial.outcome == Outcome::Timed && database.isFromHome(trial) &&
        trial.speedup * kCloseLoss >= best.speedup)
      close.push_back(trial);
  });
  std::ranges::stable_sort(close, std::greater(), &Trial::speedup);
  std::erase_if(close, [&](const Trial& trial) { return !excluded.insert(trial.codeHash).second; });
  std::set<size_t> forms{formOf(best)};
  std::vector<Trial> chosen;
  std::vector<Trial> rest;
  for (Trial& trial : close)
    (forms.insert(formOf(trial)).second ? chosen : rest).push_back(std::move(trial));
  std::ranges::move(rest, std::back_inserter(chosen));
  chosen.resize(std::min(limit, count(chosen)));
  return chosen;
}

std::string settleContest(const Contest& contest, const AppliedTask& applied, bool isModelSlower,
                          Job& job, Database& database) {
  constexpr double kLeastGain = 1.02;
  const Workload& workload = applied.task.workload;
  const Trial* winner = nullptr;
  const std::vector<double>* fastest = &contest.best;
  for (const auto& [trial, times] : contest.others) {
    if (!PairedTimes{*fastest, times}.isClearlyFaster()) continue;
    winner = &trial;
    fastest = &times;
  }

  const PairedTimes overUntuned{contest.untuned, *fastest};
  const bool loses =
      !contest.untuned.empty() &&
      (overUntuned.isClearlySlower() || (isModelSlower && overUntuned.speedup() < kLeastGain));
  if (!loses && winner != nullptr) {
    const double speedup = PairedTimes{contest.best, *fastest}.speedup();
    promote(*winner, speedup, applied, job, database);
    return fmt::format(
        "A runner-up for {} is {:.2f}x faster inside the model, and is now its record.",
        workload.name, speedup);
  }
  const auto isFound = [&](const Trial& trial) { return trial.job == job.id && trial.speedup > 1; };
  if (!loses || !isFound(applied.record.value())) return "";
  database.transaction([&] {
    for (const Trial& trial : database.best(workload.key, job.target, Database::kAll)) {
      if (isFound(trial))
        database.revoke(workload.key, job.target, trial.id, "no faster inside its model");
    }
  });
  return fmt::format("Revoked this job's winners for {}: they are no faster inside the model.",
                     workload.name);
}

}  // namespace hone
