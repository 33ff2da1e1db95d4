// hone-duel-study shows how often a duel errs. Both sides run one product of 100 equal jobs, and
// the challenger leaves out some of them, so its true gain is known.

#include <CLI/CLI.hpp>

#include "compiler/package/linker.h"
#include "search/space.h"
#include "tuner/device/runner.h"
#include "tuner/measure/duel.h"
#include "tuner/measure/reference.h"

namespace hone::bench {
namespace {

constexpr int64_t kJobs = 100;
constexpr std::array kSparedJobs{0, 2, 5};
constexpr double kTimeout = 10;

/// Each job multiplies its own `rows` rows by one small matrix.
Candidate productOfEqualJobs(const Target& target, int64_t rows) {
  constexpr int64_t kColumns = 32;
  Program program;
  const int left =
      program.add({"input", {DType::Float32, {kJobs, rows, kColumns}}, Stage::Source::Input});
  const int right =
      program.add({"input", {DType::Float32, {kColumns, kColumns}}, Stage::Source::Input});
  const Indices at = axesOver({kJobs, rows, kColumns, kColumns});
  program.reduce("matmul", {kJobs, rows, kColumns}, ScalarOp::Add, {kColumns},
                 program.at(left, {at[0], at[1], at[3]}) * program.at(right, {at[3], at[2]}));
  const std::string trace = fmt::format(
      "split matmul 1 4\nsplit matmul 2 {0}\nreorder matmul 0 1 1 4 2 {0} 3 1 1 1 2 1\n"
      "parallel matmul 0 1\nunroll matmul 1 1\nvectorize matmul 2 1\n",
      2 * target.lanes);
  return *SearchSpace(program, target).replay(*parseTrace(trace));
}

struct Tally {
  int wins = 0;
  int pairs = 0;
};

void printRow(int64_t rows, int duels) {
  const Target target = parseTarget("llvm -num-cores=1");
  const Candidate product = productOfEqualJobs(target, rows);
  Reference reference(product.schedule.program, "duel", 1);
  const RunnableKernel incumbent{compileKernel(product.kernel, target, "product"),
                                 reference.argumentsFor(product)};
  Runner runner;
  runner.load(linkKernels({&incumbent.code}, target));
  const double seconds = median(runner.time(incumbent, 9, kTimeout));
  const auto sample = [&](const RunnableKernel& kernel) {
    return median(runner.time(kernel, static_cast<int>(runsPerSampleOf(seconds)), kTimeout));
  };

  // The kinds of challenger take turns, so that all meet the same noise.
  std::array<Tally, kSparedJobs.size()> tallies{};
  for (int held = 0; held < duels * count(tallies); ++held) {
    RunnableKernel challenger = incumbent;
    Dim& jobs = challenger.code.phases.at(0).jobs;
    jobs = jobs - kSparedJobs.at(held % count(tallies));
    Tally& tally = tallies.at(held % count(tallies));
    Duel duel;
    for (; !duel.isOver(); ++tally.pairs) {
      const double incumbentSeconds = sample(incumbent);
      duel.addPair(sample(challenger), incumbentSeconds);
    }
    tally.wins += duel.isWon() ? 1 : 0;
  }
  fmt::print("| {:.2g} ms |", 1e3 * seconds);
  for (const Tally& tally : tallies)
    fmt::print(" {:.1f}% ({:.0f}) |", 100.0 * tally.wins / duels, 1.0 * tally.pairs / duels);
  fmt::print("\n");
}

int run(int argc, char** argv) {
  CLI::App app("Prints how often a challenger wins a duel, and in brackets after how many pairs.");
  int duels = 500;
  app.add_option("--duels", duels, "For each size of kernel and each gain")
      ->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  fmt::print("| Kernel | Identical | 2% faster | 5% faster |\n|---|---|---|---|\n");
  for (const int64_t rows : {16, 128, 1024}) printRow(rows, duels);
  return 0;
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  try {
    return hone::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
