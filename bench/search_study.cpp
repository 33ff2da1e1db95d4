// hone-search-study shows what the cost model is worth: guided search against four times as many
// random trials, and how it ranks the candidates of a task that it was not trained on. Neither
// search knows the default schedule, nor any value that the rules prefer.

#include <CLI/CLI.hpp>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "compiler/package/linker.h"
#include "search/strategies/strategy.h"
#include "tuner/measure/measurer.h"
#include "tuner/session/session.h"
#include "tuner/task/orders.h"

namespace hone::bench {
namespace {

constexpr int kRandomTrialsPerGuided = 4;

struct Measured {
  Features features;
  double seconds = 0;
};

struct JobResult {
  Candidate winner;
  std::vector<Measured> trials;
};

/// As for a model of one layer, whose weights stay in the caches.
constexpr Sampling kSampling{.areConstantsCached = true, .referenceWork = 1e8};

/// Rounds as `hone tune` runs them, with a cost model that starts untrained.
JobResult runJob(const SearchSpace& space, int trials, const StrategyFactory& makeStrategy,
                 uint64_t seed) {
  CostModel model;
  const std::unique_ptr<Strategy> strategy = makeStrategy(space, model, seed);
  Runner runner;
  Measurer measurer(space, "study", runner, kSampling);
  std::optional<Candidate> winner;
  std::vector<Measured> measured;
  for (int spent = 0; spent < trials;) {
    const std::vector<Candidate> candidates =
        strategy->propose(std::min(kRoundTrials, trials - spent));
    if (candidates.empty()) break;
    spent += count(candidates);
    const std::vector<Trial> results = measurer.measure(candidates);
    for (int i = 0; i < count(results); ++i) {
      if (results[i].outcome != Outcome::Timed) continue;
      if (results[i].confirmed) winner = candidates[i];
      measured.push_back({candidates[i].features, results[i].seconds});
      model.add("study", candidates[i].features, results[i].seconds);
      strategy->observe(candidates[i].trace.decisions, results[i].seconds);
    }
    model.update();
  }
  return {winner.value(), measured};
}

/// The speed-up of each candidate over the first, from fresh interleaved runs.
std::vector<double> speedUps(const SearchSpace& space, const std::vector<Candidate>& candidates) {
  constexpr int kLaps = 21;
  constexpr double kTimeout = 10;
  Reference reference(space.program(), "study", 1, {.mostWork = kSampling.referenceWork});
  std::vector<RunnableKernel> kernels;
  std::vector<const CompiledKernel*> code;
  kernels.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    kernels.push_back(
        {compileKernel(candidate.kernel, space.target(), fmt::format("k{}", code.size())),
         reference.argumentsFor(candidate), space.target().cores});
    for (RunArgument& argument : kernels.back().arguments) argument.cold = false;
    code.push_back(&kernels.back().code);
  }
  Runner runner;
  runner.load(linkKernels(code, space.target()));
  std::vector<std::vector<double>> ratios(kernels.size());
  for (int lap = 0; lap < kLaps; ++lap) {
    const double first = runner.time(kernels[0], 2, kTimeout)[1];
    for (int i = 0; i < count(kernels); ++i)
      ratios[i].push_back(first / runner.time(kernels[i], 2, kTimeout)[1]);
  }
  std::vector<double> medians(ratios.size());
  std::ranges::transform(ratios, medians.begin(), median);
  return medians;
}

double geometricMean(const std::vector<double>& values) {
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / count(values));
}

/// Centred on zero; equal values share a rank.
std::vector<double> ranksOf(const std::vector<double>& values) {
  std::vector<double> ranks(values.size());
  for (int i = 0; i < count(values); ++i) {
    for (const double other : values)
      ranks[i] += (other < values[i] ? 1 : 0) - (other > values[i] ? 1 : 0);
  }
  return ranks;
}

/// Spearman's, between the model's predictions and the measured times.
double rankCorrelation(const CostModel& model, const std::vector<Measured>& trials) {
  std::vector<const Features*> features;
  std::vector<double> seconds;
  for (const Measured& trial : trials) {
    features.push_back(&trial.features);
    seconds.push_back(trial.seconds);
  }
  const std::vector<double> a = ranksOf(model.predict(features));
  const std::vector<double> b = ranksOf(seconds);
  const auto dot = [](const auto& x, const auto& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

struct TaskStudy {
  std::string name;
  std::vector<double> guided;  ///< Speed-ups over the default schedule, one for each seed.
  std::vector<double> random;
  std::vector<std::vector<Measured>> randomJobs;
};

TaskStudy study(const Task& task, int seeds, int trials) {
  const SearchSpace space(*task.function, parseTarget("llvm -num-cores=1"));
  TaskStudy result{task.workload.name};
  std::vector<Candidate> winners{space.defaultCandidate()};
  for (int seed = 0; seed < seeds; ++seed) {
    winners.push_back(runJob(space, trials, makeUnaidedSearch, seed).winner);
    JobResult random =
        runJob(space, trials * kRandomTrialsPerGuided, strategyNamed("random"), seed);
    winners.push_back(std::move(random.winner));
    result.randomJobs.push_back(std::move(random.trials));
  }
  const std::vector<double> gains = speedUps(space, winners);
  for (int i = 1; i < count(gains); ++i)
    (i % 2 == 1 ? result.guided : result.random).push_back(gains[i]);
  return result;
}

CostModel trainedWithout(const std::vector<TaskStudy>& studies, const TaskStudy& heldOut) {
  CostModel model;
  for (const TaskStudy& other : studies) {
    for (int job = 0; job < count(other.randomJobs) && &other != &heldOut; ++job) {
      for (const Measured& trial : other.randomJobs[job])
        model.add(fmt::format("{} {}", other.name, job), trial.features, trial.seconds);
    }
  }
  model.update();
  return model;
}

void report(const std::vector<TaskStudy>& studies, int trials) {
  fmt::print(
      "| Task | Guided, {} trials | Random, {} trials | Guided over random | Correlation, analytic "
      "| Correlation, learned |\n"
      "|---|---|---|---|---|---|\n",
      trials, trials * kRandomTrialsPerGuided);
  const auto row = [](const std::string& name, double guided, double random, double analytic,
                      double learned) {
    fmt::print("| {} | {:.3f} | {:.3f} | {:.3f} | {:.2f} | {:.2f} |\n", name, guided, random,
               guided / random, analytic, learned);
  };
  std::vector<double> guided;
  std::vector<double> random;
  double analyticSum = 0;
  double learnedSum = 0;
  for (const TaskStudy& task : studies) {
    const CostModel model = trainedWithout(studies, task);
    double analytic = 0;
    double learned = 0;
    for (const std::vector<Measured>& job : task.randomJobs) {
      analytic += rankCorrelation(CostModel(), job) / count(task.randomJobs);
      learned += rankCorrelation(model, job) / count(task.randomJobs);
    }
    guided.push_back(geometricMean(task.guided));
    random.push_back(geometricMean(task.random));
    row(task.name, guided.back(), random.back(), analytic, learned);
    analyticSum += analytic;
    learnedSum += learned;
  }
  row("Mean", geometricMean(guided), geometricMean(random), analyticSum / count(studies),
      learnedSum / count(studies));
}

int run(int argc, char** argv) {
  CLI::App app("Compares guided search with random replay, and prints a Markdown table.");
  int seeds = 5;
  int trials = 64;
  std::vector<std::string> models;
  app.add_option("--seeds", seeds, "Jobs for each task and strategy")->check(CLI::PositiveNumber);
  app.add_option("--trials", trials, "Of a guided job")->check(CLI::PositiveNumber);
  app.add_option("MODEL", models, "The task with the most arithmetic of each is studied")
      ->required();
  CLI11_PARSE(app, argc, argv);
  std::vector<TaskStudy> studies;
  for (const std::string& path : models) {
    const std::vector<Task> tasks =
        extractTasks(readModel(path, "", {}, {}).module.graph, PassContext());
    require(!tasks.empty(), "{}: the model computes nothing", path);
    Task task = std::ranges::max(tasks, {}, [](const Task& one) { return one.workload.flops; });
    task.workload.name = std::filesystem::path(path).stem();
    const TaskStudy& done = studies.emplace_back(study(task, seeds, trials));
    fmt::print(stderr, "{}: {:.3f}\n", done.name,
               geometricMean(done.guided) / geometricMean(done.random));
  }
  report(studies, trials);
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
