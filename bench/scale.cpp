// hone-scale shows that size does not wear hone down: that of a database, and that of a job.
#include <filesystem>
#include <fstream>

#include "compiler/frontend/model.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "database/exchange.h"
#include "tuner/apply/apply_best.h"
#include "tuner/job/local_crew.h"
#include "tuner/job/rounds.h"

namespace hone::bench {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage =
    "usage: hone-scale records MODEL COUNT   merge two databases of COUNT records in all, and "
    "apply them\n"
    "       hone-scale trials MODEL COUNT    memory and descriptors during a job of COUNT trials\n";

double megabytes(const std::string& process, const std::string& field) {
  std::ifstream status("/proc/" + process + "/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field + ":") status >> kilobytes;
  }
  return kilobytes / 1024;
}

int64_t descriptors(const std::string& process) {
  return std::distance(fs::directory_iterator("/proc/" + process + "/fd"), {});
}

/// Real traces and features under made-up times, one in ten a winner, all for this model's tasks:
/// the hardest case for a look-up. Rounds take turns, as in a job.
void fill(const std::string& path, const std::vector<Task>& tasks, const Target& target,
          int64_t records, uint64_t seed) {
  constexpr int kRound = 12;
  Random random(seed);
  std::vector<std::vector<Trial>> rounds;
  for (const Task& task : tasks) {
    const SearchSpace space(*task.function, target);
    rounds.emplace_back();
    for (const Candidate& one : makeRandomReplay(space, seed)->propose(kRound)) {
      rounds.back().push_back({.trace = print(one.trace),
                               .codeHash = one.codeHash(),
                               .features = print(one.features),
                               .origin = "search"});
    }
  }
  Database database(path, Database::Mode::Write);
  database.transaction([&] {
    for (size_t turn = 0; records > 0; ++turn) {
      std::vector<Trial> trials = rounds[turn % tasks.size()];
      trials.resize(std::min<int64_t>(count(trials), records));
      for (Trial& trial : trials) {
        trial.speedup = 0.5 + random.unit();
        trial.seconds = 1e-3 / trial.speedup;
        trial.samples = trial.incumbentSamples = {trial.seconds, trial.seconds};
        trial.confirmed = random.chance(0.1);
      }
      database.add(tasks[turn % tasks.size()].workload, target, trials);
      records -= count(trials);
    }
  });
}

void manyRecords(const std::vector<Task>& tasks, const Target& target, int64_t records) {
  const TempFolder folder;
  fill(folder / "a.db", tasks, target, records / 2, 1);
  fill(folder / "b.db", tasks, target, records - records / 2, 2);
  const std::string merged = folder / "merged.db";
  for (const char* what : {"into a new file", "again"}) {
    std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
    const double before = megabytes("self", "VmRSS");
    const Clock::time_point start = Clock::now();
    const std::vector<ImportResult> results =
        importFiles({folder / "a.db", folder / "b.db"}, merged);
    fmt::print("merge {}: {:.1f} s, {} records added, {:.1f} MB more memory, a file of {} MB\n",
               what, secondsSince(start), results[0].added + results[1].added,
               megabytes("self", "VmHWM") - before, fs::file_size(merged) >> 20);
  }
  std::vector<double> seconds;
  for (int run = 0; run < 5; ++run) {
    const Clock::time_point start = Clock::now();
    Database database(merged, Database::Mode::Read);
    const Coverage coverage = applyBest(tasks, target, PassContext(), {&database, 1});
    seconds.push_back(secondsSince(start));
    require(coverage.countOf(Match::Exact) == count(tasks), "a task has no record; ask for more");
  }
  fmt::print("open and apply-best for {} tasks: median {:.3f} s, slowest of 5 {:.3f} s\n",
             tasks.size(), median(seconds), std::ranges::max(seconds));
}

void manyTrials(const std::vector<Task>& tasks, const Target& target, int64_t trials) {
  constexpr int kRows = 10;
  const TempFolder folder;
  Database database(folder / "t.db", Database::Mode::Write);
  RunningJob job(database, tasks, target, {.budget = {.trials = trials}});
  fmt::print(
      "| Trials | Seconds | hone, MB | Descriptors | Worker, MB | Descriptors "
      "|\n|---|---|---|---|---|---|\n");
  int row = 1;
  const auto onRound = [&](const TuneStatus& status) {
    if (status.trials < trials * row / kRows) return;
    std::string supervisor;
    std::string worker;
    std::ifstream("/proc/thread-self/children") >> supervisor;
    std::ifstream(fmt::format("/proc/{0}/task/{0}/children", supervisor)) >> worker;
    fmt::print("| {} | {:.0f} | {:.0f} | {} | {:.0f} | {} |\n", status.trials, status.seconds,
               megabytes("self", "VmRSS"), descriptors("self"),
               worker.empty() ? 0 : megabytes(worker, "VmRSS"),
               worker.empty() ? 0 : descriptors(worker));
    std::fflush(stdout);
    ++row;
  };
  Runner runner;
  const TuneOptions options{.onRound = onRound};
  LocalCrew crew(target, options, runner);
  const TuneStatus status = tuneTasks(tasks, job, options, crew);
  require(status.trials == trials, "the job ended after {} trials. {}", status.trials,
          status.stopCause);
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) try {
  using namespace hone;
  const std::vector<std::string> words(argv, argv + argc);
  const int64_t amount = argc == 4 ? parseInteger(words[3]).value_or(0) : 0;
  if (amount <= 0 || (words[1] != "records" && words[1] != "trials")) {
    std::fputs(bench::kUsage, stderr);
    return 2;
  }
  const std::vector<Task> tasks = extractTasks(loadModel(words[2], {}).graph, PassContext());
  require(!tasks.empty(), "{}: the model has no tasks", words[2]);
  (words[1] == "records" ? bench::manyRecords : bench::manyTrials)(
      tasks, parseTarget("llvm -num-cores=1"), amount);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
