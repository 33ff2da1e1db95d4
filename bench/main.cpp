#include <benchmark/benchmark.h>

#include "bench/workloads.h"
#include "compiler/package/linker.h"
#include "compiler/runtime/pool.h"
#include "compiler/support/files.h"
#include "compiler/support/machine.h"
#include "compiler/support/text.h"
#include "database/database.h"
#include "search/strategies/strategy.h"
#include "tuner/measure/measurer.h"
#include "tuner/measure/roofline.h"

namespace hone::bench {
namespace {

constexpr double kTimeout = 10;

/// The default schedule, timed in turn with the probes of the roofline. The share of peak counts
/// the direct algorithm's arithmetic, so Winograd can exceed 1.
void kernelShareOfPeak(benchmark::State& state, const SearchSpace& space) {
  const Target& target = space.target();
  const Candidate candidate = space.defaultCandidate();
  Reference reference(space.program(), "layer", 1);
  const RunnableKernel kernel{compileKernel(candidate.kernel, target, "layer"),
                              reference.argumentsFor(candidate), target.cores};
  const Probe arithmetic = makeArithmeticProbe(target);
  const Probe memory = makeMemoryProbe(target);
  const Probe cache = makeCacheProbe(target);
  Runner runner;
  runner.load(linkKernels(
      {&kernel.code, &arithmetic.kernel.code, &memory.kernel.code, &cache.kernel.code}, target));
  if (const std::string wrong = reference.mismatch(runner.check(kernel, kTimeout));
      !wrong.empty()) {
    return state.SkipWithError(wrong.c_str());
  }
  // The first run brings the activations back into the cache.
  const auto time = [&](const RunnableKernel& one) { return runner.time(one, 2, kTimeout)[1]; };
  const auto rate = [&](const Probe& probe) { return probe.amount / time(probe.kernel); };
  std::map<std::string, std::vector<double>> samples;
  for ([[maybe_unused]] auto iteration : state) {
    const Roofline roofline{rate(arithmetic), rate(memory), rate(cache)};
    const double seconds = time(kernel);
    state.SetIterationTime(seconds);
    samples["share_of_peak"].push_back(space.program().flops() / seconds / roofline.flops);
    samples["share_of_roofline"].push_back(roofline.seconds(candidate.features.demand) / seconds);
    samples["peak_flops"].push_back(roofline.flops);
    samples["memory_bytes"].push_back(roofline.memoryBytes);
    samples["cache_bytes"].push_back(roofline.cacheBytes);
  }
  for (const auto& [name, values] : samples) state.counters[name] = median(values);
}

void candidatesBuilt(benchmark::State& state, const SearchSpace& space) {
  const std::vector<Candidate> candidates = makeRandomReplay(space, 1)->propose(12);
  for ([[maybe_unused]] auto iteration : state) {
    for (const Candidate& candidate : candidates)
      benchmark::DoNotOptimize(compileKernel(candidate.kernel, space.target(), "k"));
  }
  state.SetItemsProcessed(state.iterations() * count(candidates));
}

/// Whole rounds on all cores: search, build, check against the reference, and interleaved timing.
void candidatesMeasured(benchmark::State& state, const SearchSpace& space) {
  Runner runner;
  const CostModel model;
  Measurer measurer(space, "layer", runner, {});
  measurer.measure({space.defaultCandidate()});
  const auto strategy = makeEvolutionarySearch(space, model, 1);
  int64_t trials = 0;
  for ([[maybe_unused]] auto iteration : state)
    trials += count(measurer.measure(strategy->propose(12)));
  state.SetItemsProcessed(trials);
}

void featureExtraction(benchmark::State& state, const SearchSpace& space) {
  const Kernel kernel = space.defaultCandidate().kernel;
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(extractFeatures(kernel, space.target()));
}

/// What it costs to hand a phase to the threads and to wait for them, between two kernels.
void forkAndJoin(benchmark::State& state) {
  const int threads = usableCores();
  const std::unique_ptr<hone_team, void (*)(hone_team*)> team(hone_form_team(threads, 0),
                                                              hone_disband_team);
  const hone_phase nothing{[](void* const*, char*, char*, int64_t) {}, int64_t{8} * threads};
  for ([[maybe_unused]] auto iteration : state)
    hone_run_phase(team.get(), &nothing, nullptr, nullptr);
}

void bestRecordLookup(benchmark::State& state) {
  constexpr int kWorkloads = 100;
  const Target target = parseTarget("llvm");
  const auto keyOf = [](int workload) { return stableHash(std::to_string(workload % kWorkloads)); };
  const TempFolder folder;
  Database database(folder / "bench.db", Database::Mode::Write);
  Random random(1);
  for (int workload = 0; workload < kWorkloads; ++workload) {
    std::vector<Trial> trials(state.range(0) / kWorkloads);
    for (Trial& trial : trials)
      trial = {.trace = std::string(800, 't'),
               .seconds = 1,
               .speedup = 1 + random.unit(),
               .confirmed = random.chance(0.1)};
    database.add({.key = keyOf(workload)}, target, trials);
  }
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(database.best(keyOf(random.below(kWorkloads)), target, 1));
}

void registerAll() {
  const Target target = parseTarget("llvm -num-cores=1");
  const auto forEachLayer = [&, layers = typicalLayers()](const std::string& name, auto function,
                                                          auto configure) {
    for (const Task& layer : layers) {
      configure(
          benchmark::RegisterBenchmark(fmt::format("{}/{}", name, layer.workload.name).c_str(),
                                       function, SearchSpace(*layer.function, target)));
    }
  };
  forEachLayer("kernel", kernelShareOfPeak, [](auto* run) {
    run->UseManualTime()->Iterations(60)->Unit(benchmark::kMillisecond);
  });
  forEachLayer("built", candidatesBuilt,
               [](auto* run) { run->Iterations(1)->Unit(benchmark::kMillisecond); });
  forEachLayer("measured", candidatesMeasured,
               [](auto* run) { run->UseRealTime()->Iterations(2)->Unit(benchmark::kMillisecond); });
  forEachLayer("features", featureExtraction,
               [](auto* run) { run->MinTime(0.1)->Unit(benchmark::kMicrosecond); });
  benchmark::RegisterBenchmark("fork_and_join", forkAndJoin)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
  benchmark::RegisterBenchmark("lookup", bestRecordLookup)
      ->Arg(1000)
      ->Arg(100000)
      ->Iterations(2000)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace
}  // namespace hone::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  hone::bench::registerAll();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
