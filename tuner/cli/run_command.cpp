#include <cmath>
#include <numeric>

#include "compiler/package/npz.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/run_inputs.h"

namespace hone::cli {
namespace {

/// As tvmc does: the positions of the largest values of the first row, and below them the values.
void printTop(const std::vector<std::pair<std::string, Tensor>>& outputs, int limit) {
  const Tensor& scores = outputs.at(0).second;
  const TensorType& type = scores.type();
  std::vector<int64_t> order(type.rank() > 1 && type.shape[0] > 0 ? type.elements() / type.shape[0]
                                                                  : type.elements());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) {
    return std::isnan(scores.real(i)) ? -HUGE_VAL : scores.real(i);
  });
  order.resize(std::min<size_t>(order.size(), limit));
  std::vector<std::string> values(order.size());
  std::ranges::transform(order, values.begin(),
                         [&](int64_t i) { return fmt::format("{:.8g}", scores.real(i)); });
  fmt::print("[[{}]\n [{}]]\n", join(order, " "), join(values, " "));
}

void printRunTimes(DeployedModel& module, int repeat, int number) {
  std::vector<double> times;
  for (const RunTime& time : module.time(repeat, number, false))
    times.push_back(1e3 * time.seconds);
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / repeat;
  double variance = 0;
  for (const double time : times) variance += (time - mean) * (time - mean) / repeat;
  fmt::print("Execution time summary:\n{:^12} {:^12} {:^12} {:^12} {:^12}\n", "mean (ms)",
             "median (ms)", "max (ms)", "min (ms)", "std (ms)");
  fmt::print("{:^12.4f} {:^12.4f} {:^12.4f} {:^12.4f} {:^12.4f}\n", mean, median(times),
             std::ranges::max(times), std::ranges::min(times), std::sqrt(variance));
}

void printProfile(DeployedModel& module, int repeat) {
  const std::vector<CallInfo>& calls = module.manifest().calls;
  std::vector<std::vector<double>> samples(calls.size());
  for (const RunTime& time : module.time(repeat, 1, true)) {
    for (int call = 0; call < count(calls); ++call) samples[call].push_back(time.calls[call]);
  }
  struct Row {
    std::string name;
    int calls = 0;
    double seconds = 0;
    double flops = 0;
  };
  std::map<std::string, Row> byKernel;
  double total = 0;
  int made = 0;
  for (int call = 0; call < count(calls); ++call) {
    // Of the buckets of a call, all but one are skipped, and so is a branch that is not taken.
    if (median(samples[call]) == 0) continue;
    ++made;
    Row& row = byKernel[calls[call].name];
    row = {calls[call].name, row.calls + 1, row.seconds + median(samples[call]),
           row.flops + calls[call].flops};
    total += median(samples[call]);
  }
  std::vector<Row> rows;
  for (const auto& [name, row] : byKernel) rows.push_back(row);
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  fmt::print("  total ms   share  calls  GFLOP/s  kernel\n");
  for (const Row& row : rows) {
    const bool isCounted = row.flops > 0 || module.manifest().dimensions.empty();
    const std::string rate = isCounted ? fmt::format("{:.1f}", row.flops / row.seconds / 1e9) : "-";
    fmt::print("{:10.4f} {:6.1f}% {:6} {:>8}  {}\n", row.seconds * 1e3, 100 * row.seconds / total,
               row.calls, rate, row.name);
  }
  fmt::print("{:10.4f} {:6.1f}% {:6}\n", total * 1e3, 100.0, made);
}

}  // namespace

void run(const RunFlags& flags) {
  require(flags.device == "cpu", "--device {} is not supported: hone compiles for CPUs; use cpu",
          printable(flags.device));
  if (!flags.outputs.empty()) {
    requireSeparateOutput(flags.outputs, {flags.package, flags.inputs});
    requireNoDatabase(flags.outputs);
  }
  const std::unique_ptr<DeployedModel> module = loadPackage(flags.package, flags.runner);
  const FirstRun first = runOnInputs(*module, flags.package, flags.inputs, {flags.fillMode});
  std::vector<std::pair<std::string, Tensor>> outputs;
  for (const Tensor& output : first.outputs)
    outputs.emplace_back(fmt::format("output_{}", outputs.size()), output);
  if (!flags.outputs.empty()) {
    writeNpz(flags.outputs, outputs);
  } else if (!flags.printTime && !flags.profile && flags.printTop == 0) {
    for (const auto& [name, output] : outputs) fmt::print("{}: {}\n", name, print(output.type()));
  }
  if (flags.printTop > 0) printTop(outputs, flags.printTop);
  if (flags.profile) printProfile(*module, flags.repeat);
  if (flags.printTime) printRunTimes(*module, flags.repeat, flags.number);
}

}  // namespace hone::cli
