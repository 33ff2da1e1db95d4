#include <set>

#include "compiler/support/files.h"
#include "tests/support/graphs.h"
#include "tests/tuner/tuning_fixture.h"
#include "tuner/job/bulletin.h"
#include "tuner/job/finalists.h"
#include "tuner/measure/measurer.h"
#include "tuner/measure/noise.h"
#include "tuner/measure/roofline.h"
#include "tuner/task/revalidate.h"

namespace hone::test {
namespace {

using testing::HasSubstr;

constexpr const char* kFaultMark = "injected";

struct Fault {
  const char* name;
  Outcome outcome;
  void (*inject)(Kernel&);
};

Stmt storeToOutput(const Kernel& kernel, int64_t offset) {
  return {.buffer = count(kernel.arguments) - 1, .offset = offset, .value = floatLiteral(1)};
}

/// Drops the last statement of every block that has several, which is where tails are peeled to.
void skipTails(Block& block) {
  if (block.size() > 1) {
    block.pop_back();
  } else {
    skipTails(block.at(0).body);
  }
}

void hang(Kernel& kernel) {
  Stmt update = storeToOutput(kernel, 0);
  update.combine = ScalarOp::Add;
  kernel.phases.push_back(
      {{.kind = Stmt::Kind::For, .var = {kFirstLoopVar, int64_t{1} << 60}, .body = {update}}});
}

const std::vector<Fault> kFaults{
    {"writes_nothing", Outcome::Wrong, [](Kernel& kernel) { kernel.phases = {Block()}; }},
    {"skips_the_tail", Outcome::Wrong, [](Kernel& kernel) { skipTails(kernel.phases.back()); }},
    {"writes_past_the_end", Outcome::Wrong,
     [](Kernel& kernel) {
       kernel.phases.push_back(
           {storeToOutput(kernel, kernel.buffers[kernel.arguments.size() - 1].elements)});
     }},
    {"overwrites_its_input", Outcome::Crashed,
     [](Kernel& kernel) { kernel.phases.push_back({{.buffer = 0, .value = floatLiteral(1)}}); }},
    {"crashes", Outcome::Crashed,
     [](Kernel& kernel) { kernel.phases.push_back({storeToOutput(kernel, int64_t{1} << 58)}); }},
    {"hangs", Outcome::TimedOut, hang},
};

/// Random replay, with a fault in every sixth candidate.
class Saboteur : public Strategy {
 public:
  Saboteur(const SearchSpace& space, const Fault& fault)
      : honest_(makeRandomReplay(space, 1)), fault_(fault) {}

  std::vector<Candidate> propose(int limit) override {
    std::vector<Candidate> candidates = honest_->propose(limit);
    for (int i = 1; i < count(candidates); i += 6) {
      fault_.inject(candidates[i].kernel);
      candidates[i].trace.decisions.push_back({kFaultMark, 1});
    }
    return candidates;
  }

  void exclude(const Fingerprint& fingerprint) override { honest_->exclude(fingerprint); }

 private:
  std::unique_ptr<Strategy> honest_;
  const Fault& fault_;
};

class FaultyKernel : public Tuning, public testing::WithParamInterface<Fault> {};

TEST_P(FaultyKernel, NeverWinsAndNeverStopsTheJob) {
  const TuneOptions options{
      .sampling = {.timeout = 1},
      .makeStrategy = [](const SearchSpace& space, const CostModel&, uint64_t) {
        return std::make_unique<Saboteur>(space, GetParam());
      }};
  const TuneStatus status = tune(20, options);
  EXPECT_EQ(status.tasks[0].failures, 3);
  ASSERT_EQ(history().size(), 20);
  for (const Trial& trial : history()) {
    const bool faulty = trial.trace.find(kFaultMark) != std::string::npos;
    EXPECT_EQ(trial.outcome, faulty ? GetParam().outcome : Outcome::Timed)
        << trial.detail << trial.trace;
    EXPECT_FALSE(faulty && trial.confirmed);
  }
  EXPECT_TRUE(applied(target).isExact());
  EXPECT_THAT(print(applied(target).trace), testing::Not(HasSubstr(kFaultMark)));
}

INSTANTIATE_TEST_SUITE_P(Injected, FaultyKernel, testing::ValuesIn(kFaults),
                         [](const auto& fault) { return fault.param.name; });

TEST_F(Tuning, TheDefaultIsTheFirstIncumbentAndEachWinnerBeatTheOneBefore) {
  tune(40);
  const std::vector<Trial> trials = history();
  EXPECT_EQ(trials[0].trace, print(space().defaultCandidate().trace));
  ASSERT_TRUE(trials[0].confirmed);
  const Trial* incumbent = trials.data();
  for (const Trial& trial : std::span(trials).subspan(1)) {
    EXPECT_EQ(trial.samples.size(), trial.incumbentSamples.size());
    EXPECT_NEAR(trial.speedup * trial.seconds, trials[0].seconds, 1e-6 * trials[0].seconds);
    if (!trial.confirmed) continue;
    EXPECT_GE(trial.samples.size(), 9);
    EXPECT_LT(trial.seconds, incumbent->seconds);
    incumbent = &trial;
  }
  EXPECT_EQ(print(applied(target).trace), incumbent->trace);
}

TEST_F(Tuning, ASecondJobGoesOnWithoutMeasuringAnythingTwice) {
  for (int job = 0; job < 2; ++job) tune(15);
  std::set<std::string> hashes;
  for (const Trial& trial : history()) hashes.insert(trial.codeHash);
  EXPECT_EQ(hashes.size(), 30);
}

TEST_F(Tuning, TheCostModelStartsFromTheStoredTrialsOfOtherWorkloads) {
  // Stored times that turn the analytic order round, so that only learning can follow them.
  const SearchSpace stored(toProgram(*tasks[0].function), target);
  std::vector<Trial> trials{{.trace = "a", .seconds = 1, .features = "1 5 nan"},
                            {.seconds = 1, .features = ""}};
  const std::vector<Candidate> candidates = makeRandomReplay(stored, 1)->propose(60);
  for (const Candidate& one : candidates)
    trials.push_back(
        {.seconds = 1, .speedup = one.features.estimatedCycles, .features = print(one.features)});
  database().add({.key = "another"}, target, trials);
  const auto [least, most] = std::ranges::minmax_element(
      candidates, {}, [](const Candidate& one) { return one.features.estimatedCycles; });
  for (const int cores : {1, 2}) {
    TuningBench bench{target, runner};
    TaskTuner({tasks[0]}, bench)
        .propose({.briefing = Bulletin(1, database(), hostTarget(cores)).brief(0, 0), .limit = 1});
    const std::vector<double> costs = bench.model.predict({&least->features, &most->features});
    EXPECT_EQ(costs[0] > costs[1], cores == target.cores);
  }
}

TEST(Roofline, TheScarcestResourceDecides) {
  const SearchSpace space(toProgram(denseLayer(1, 2048, 1024)), hostTarget());
  const Demand demand = space.defaultCandidate().features.demand;
  constexpr double kWeights = 2048 * 1024;
  EXPECT_NEAR(demand.flops, 2 * kWeights, 0.01 * kWeights);
  EXPECT_NEAR(demand.memoryBytes, 4 * kWeights, 0.01 * kWeights);
  EXPECT_EQ(demand.cacheBytes, 0);
  EXPECT_NEAR((Roofline{100, 20, 50}.seconds(demand)), 4 * kWeights / 20, 0.001 * kWeights);
  EXPECT_NEAR((Roofline{1, 20, 50}.seconds(demand)), 2 * kWeights, 0.01 * kWeights);
}

TEST_F(Tuning, AnInterruptedJobResumesWithWhatIsLeftOfItsBudget) {
  const JobRequest request{.budget = {.trials = 30}};
  int rounds = 0;
  {
    RunningJob job(database(), tasks, target, request);
    tuneHere(job, {.isInterrupted = [&] { return rounds == 2; },
                   .onRound = [&](const TuneStatus&) { ++rounds; }});
    EXPECT_EQ(job.trialsLeft(), 17);
  }
  {
    RunningJob job(database(), tasks, target, request);
    EXPECT_EQ(job.start(), RunningJob::Start::Resumed);
    EXPECT_EQ(tuneHere(job, {}).tasks[0].trials, 30);
    job.state().finished = true;
    job.save();
  }
  EXPECT_EQ(history().size(), 30);
  EXPECT_EQ(RunningJob(database(), tasks, target, request).start(), RunningJob::Start::Finished);
}

TEST_F(Tuning, AJobThatAnotherProcessRunsIsNotResumed) {
  RunningJob first(database(), tasks, target, {});
  RunningJob second(database(), tasks, target, {});
  EXPECT_EQ(second.start(), RunningJob::Start::New);
  EXPECT_NE(second.state().id, first.state().id);
}

TEST_F(Tuning, ADeadlineMeansTheSameNightForSomeHoursAndThenTheNext) {
  const auto startAfter = [&](double hoursOverdue) {
    const std::string settings = std::to_string(hoursOverdue);
    const double deadline = Provenance::now().unixTime - 3600 * hoursOverdue;
    RunningJob(database(), tasks, target, {.budget = {.deadline = deadline}, .settings = settings})
        .save();
    return RunningJob(database(), tasks, target,
                      {.budget = {.deadline = deadline + 86400}, .settings = settings})
        .start();
  };
  EXPECT_EQ(startAfter(-1), RunningJob::Start::Resumed);
  EXPECT_EQ(startAfter(1), RunningJob::Start::Finished);
  EXPECT_EQ(startAfter(12), RunningJob::Start::New);
}

TEST_F(Tuning, AnInterruptDoesNotWaitForAHungKernel) {
  Candidate hanging = space().defaultCandidate();
  hang(hanging.kernel);
  int polls = 0;
  runner.options().mustStop = [&] { return ++polls > 100; };
  const SearchSpace whole = space();
  EXPECT_THROW(Measurer(whole, "key", runner, {1e6}).measure({hanging}), Stopped);
}

TEST_F(Tuning, ARoundThatBreaksCostsOnlyItsTask) {
  tasks.push_back(extractTasks(denseLayer(7, 40, 24), PassContext())[0]);
  int warnings = 0;
  const TuneStatus status = tune(
      14, {.makeStrategy =
               [&](const SearchSpace& of, const CostModel&, uint64_t seed) {
                 require(of.program()[of.program().output()].type.shape[0] != 13, "injected");
                 return makeRandomReplay(of, seed);
               },
           .onWarning =
               [&](const std::string& text) { warnings += text.ends_with("injected") ? 1 : 0; }});
  EXPECT_EQ(warnings, 3);
  EXPECT_EQ(status.stopCause, "");
  EXPECT_EQ(status.tasks[1].trials, 14);
}

TEST_F(Tuning, ATimeLimitSaysNothingAgainstARecord) {
  tasks = extractTasks(denseLayer(256, 512, 512), PassContext());
  tune(1);
  EXPECT_EQ(tune(1, {.sampling = {.timeout = 1e-9}}).tasks[0].failures, 1);
  EXPECT_TRUE(applied(target).isExact());
}

TEST_F(Tuning, ASeedIsMeasuredWithItsTileAndOnlyOnce) {
  database().put(Seed{{13, 37, 31}, {3, 2 * int64_t{target.lanes}, 1}});
  database().put(Seed{{13, 37, 32}, {2, target.lanes, 1}});
  EXPECT_FALSE(applied(target).isExact());
  EXPECT_EQ(tune(2).seedsMeasured, 1);
  const Trial seeded = history().at(1);
  EXPECT_EQ(seeded.origin, "seed");
  EXPECT_THAT(seeded.trace,
              testing::AllOf(HasSubstr("matmul.rows 3\n"), HasSubstr("matmul.vectors 2\n"),
                             HasSubstr("matmul.unroll 1\n")));
  EXPECT_EQ(tune(2).seedsMeasured, 0);
}

TEST_F(Tuning, RevalidationOverrulesAnotherHostsClaim) {
  const Candidate slow = *space().replay({});
  store({.trace = print(slow.trace),
         .codeHash = slow.codeHash(),
         .speedup = 50,
         .provenance = {"elsewhere", 1, "0", kCodegenVersion}});
  EXPECT_EQ(applied(target).trace, slow.trace);
  TuningBench bench{target, runner};
  EXPECT_EQ(revalidate(tasks[0].workload, database(), bench, false).measured, 2);
  EXPECT_TRUE(database().isFromHome(*applied(target).record));
  EXPECT_LT(applied(target).record->speedup, 50);
  EXPECT_EQ(revalidate(tasks[0].workload, database(), bench, false).measured, 0);
  const std::string before = applied(target).record->id;
  EXPECT_EQ(revalidate(tasks[0].workload, database(), bench, true).measured, 2);
  EXPECT_NE(applied(target).record->id, before);
}

TEST_F(Tuning, AWinnerThatLosesInsideTheModelIsRevoked) {
  const std::string trace = print(space().defaultCandidate().trace);
  store({.trace = trace, .origin = "default", .job = "job"});
  store({.trace = trace, .speedup = 1.5, .job = "job"});
  const auto check = [&](const std::string& job, double whole, double own) {
    const Contest contest{.best = std::vector(11, own), .untuned = std::vector(11, 1.0)};
    Job state{.id = job, .target = target};
    return settleContest(contest, applied(target), whole > 1, state, database()).empty() ? 0 : 1;
  };
  EXPECT_EQ(check("job", 1, 1), 0);
  EXPECT_EQ(check("job", 1.1, 0.9), 0);
  EXPECT_EQ(check("another", 1.1, 1.1), 0);
  EXPECT_EQ(check("job", 1.1, 1), 1);
  EXPECT_EQ(applied(target).record->origin, "default");
  store({.trace = trace, .speedup = 1.6, .job = "job"});
  EXPECT_EQ(check("job", 0.9, 1.1), 1);
}

TEST_F(Tuning, ARunnerUpThatWinsInsideTheModelBecomesTheRecord) {
  const auto storeWithRows = [&](int64_t rows, double speedup, bool confirmed) {
    const Candidate candidate = *space().sample(Sampler({{"matmul.rows", rows}}));
    std::vector<Trial> trials{{.trace = print(candidate.trace),
                               .codeHash = candidate.codeHash(),
                               .seconds = 1 / speedup,
                               .speedup = speedup,
                               .confirmed = confirmed}};
    database().add(tasks[0].workload, target, trials);
    return candidate.trace;
  };
  const Trace best = storeWithRows(1, 1.5, true);
  const Trace close = storeWithRows(2, 1.45, false);
  storeWithRows(3, 1.1, false);
  const std::vector<Trial> rivals =
      runnersUp(database(), tasks[0].workload.key, target, *applied(target).record, 2);
  ASSERT_EQ(rivals.size(), 1);
  Job job{.id = "job", .target = target};
  const auto settleWith = [&](std::vector<double> times) {
    const Contest contest{
        std::vector(11, 1.0), std::vector(11, 1.5), {{rivals[0], std::move(times)}}};
    settleContest(contest, applied(target), false, job, database());
    return applied(target).trace;
  };
  EXPECT_EQ(settleWith(std::vector(11, 0.99)), best);
  EXPECT_EQ(settleWith({0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 1.1, 1.1, 1.1}), best);
  EXPECT_EQ(settleWith(std::vector(11, 0.8)), close);
  EXPECT_DOUBLE_EQ(applied(target).record->speedup, 1.5 / 0.8);
  EXPECT_EQ(job.trials, 1);
}

TEST(ModelTimer, GivesAllItsBuildsTheSameBuffers) {
  const IrModule module{denseLayer(3, 5, 7)};
  const PreparedModel model = prepareModel(module, configure({}, module));
  const Coverage coverage = applyBest(tasksOf(model.module.graph), model.target, model.context, {});
  ModelTimer timer;
  const TimedBuild first = timer.build(model, coverage);
  const TimedBuild second = timer.build(model, coverage);
  const std::vector inputs{Tensor(first.deployed->manifest().inputs[0].type)};
  EXPECT_EQ(first.deployed->run(inputs)[0].data<void>(),
            second.deployed->run(inputs)[0].data<void>());
}

TEST(Noise, IsReportedForUnsteadyTimingsAndForAWaitingWorker) {
  const auto warningFor = [](double swing, const WorkerLoad& load) {
    NoiseMeter meter;
    for (int trial = 0; trial < 60; ++trial) meter.add({.incumbentSamples = {1, swing, 1}});
    Job job;
    meter.report(load, job);
    return noiseWarning(job);
  };
  EXPECT_EQ(warningFor(1.01, {9, 0.1}), "");
  EXPECT_THAT(warningFor(1.2, {9, 0.1}), HasSubstr("differ by 20%"));
  EXPECT_THAT(warningFor(1.01, {6, 4}), HasSubstr("40% of the time"));
}

TEST(TaskScheduler, LeadsComeBeforeAnySearch) {
  EXPECT_EQ(nextTask({{.history = {100}}, {.history = {1}, .hasLeads = true}}), 1);
}

TEST(TaskScheduler, TriesEveryTaskBeforeAnyGetsMore) {
  std::vector<TaskStatus> tasks{{.flops = 1}, {.flops = 1e9}, {.flops = 1e3}};
  std::vector<int> order;
  for (int round = 0; round < 4; ++round) {
    TaskStatus& task = tasks[order.emplace_back(nextTask(tasks).value_or(0))];
    task.history.push_back(task.flops);
  }
  EXPECT_THAT(order, testing::ElementsAre(1, 2, 0, 1));
}

TEST(TaskScheduler, ATaskAtItsRooflineOrAlreadyRefinedWaits) {
  const TaskStatus small{.history = {1}};
  EXPECT_EQ(nextTask({{.earlierRounds = 3, .history = {100}, .rooflineSeconds = 80}, small}), 0);
  EXPECT_EQ(nextTask({{.earlierRounds = 3, .history = {100}, .rooflineSeconds = 99}, small}), 1);
  // Another algorithm may yet lower its roofline.
  EXPECT_EQ(nextTask({{.history = {100}, .rooflineSeconds = 99}, small}), 0);
  EXPECT_EQ(nextTask({{.history = {100}, .refined = true}, small}, false), 0);
  EXPECT_EQ(nextTask({{.history = {100}, .refined = true}, small}, true), 1);
}

TEST(TaskScheduler, ADisturbedFirstTimingDoesNotDrawTheJobsRounds) {
  TaskStatus disturbed{.history = {100, 90}};
  const TaskStatus other{.history = {40, 36}};
  disturbed.correctScale(0.9);
  EXPECT_EQ(nextTask({disturbed, other}), 0);
  disturbed.correctScale(0.25);
  disturbed.correctScale(1);
  EXPECT_EQ(disturbed.best(), 22.5);
  EXPECT_EQ(nextTask({disturbed, other}), 1);
}

TEST(TaskScheduler, AJobIsSettledOnceWhatMayStillGainIsNegligible) {
  const auto isSettled = [](const std::vector<TaskStatus>& tasks) {
    return TuneStatus{tasks}.isSettled();
  };
  TaskStatus stale{.trials = 300, .history = {100}, .trialsSinceGain = 240, .refined = true};
  EXPECT_TRUE(isSettled({stale, {.history = {0.5}}}));
  EXPECT_FALSE(isSettled({stale, {.history = {5}}}));
  EXPECT_FALSE(isSettled({stale, {}}));
  EXPECT_EQ(nextTask({stale, {.history = {0.5}}}), 1);
  stale.trials = 1000;
  EXPECT_FALSE(isSettled({stale}));
  stale.earlierRounds = 80;
  stale.rooflineSeconds = 99;
  EXPECT_TRUE(isSettled({stale}));
  stale.refined = false;
  EXPECT_FALSE(isSettled({stale}));
}

TEST(TaskScheduler, FollowsWeightAndRecentGain) {
  const std::vector<double> flat{1, 1, 1};
  EXPECT_EQ(nextTask({{.history = flat}, {.weight = 3, .history = flat}}), 1);
  EXPECT_EQ(nextTask({{.history = {2, 1.5, 1}}, {.weight = 3, .history = flat}}), 0);
  EXPECT_EQ(nextTask({{.history = flat}, {.weight = 3, .history = flat, .exhausted = true}}), 0);
  EXPECT_EQ(nextTask({{.history = flat, .exhausted = true}}), std::nullopt);
}

}  // namespace
}  // namespace hone::test
