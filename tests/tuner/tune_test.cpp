#include "tuner/tune.h"

#include <set>

#include "compiler/support/files.h"
#include "tests/support/graphs.h"
#include "tuner/apply_best.h"
#include "tuner/measurer.h"
#include "tuner/roofline.h"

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

  void observe(const Trace& trace, const std::string& codeHash,
               std::optional<double> seconds) override {
    honest_->observe(trace, codeHash, seconds);
  }

 private:
  std::unique_ptr<Strategy> honest_;
  const Fault& fault_;
};

class Tuning : public testing::Test {
 protected:
  std::vector<Trial> history() { return database().history(tasks[0].workload.key, target); }
  Database& database() { return databases[0]; }
  AppliedTask applied(const Target& on) {
    return applyBest(tasks, on, PassContext(), databases).tasks[0];
  }

  void SetUp() override { databases.emplace_back(folder / "tuning.db", Database::Mode::Write); }

  TempFolder folder;
  std::vector<Database> databases;
  Target target = hostTarget();
  std::vector<Task> tasks = extractTasks(denseLayer(13, 31, 37), PassContext());
};

class FaultyKernel : public Tuning, public testing::WithParamInterface<Fault> {};

TEST_P(FaultyKernel, NeverWinsAndNeverStopsTheJob) {
  const TuneOptions options{
      .trials = 20,
      .timeout = 1,
      .makeStrategy = [](const SearchSpace& space, const CostModel&, uint64_t) {
        return std::make_unique<Saboteur>(space, GetParam());
      }};
  const TuneStatus status = tuneTasks(tasks, target, database(), options);
  EXPECT_EQ(status.tasks[0].failures, 3);
  ASSERT_EQ(history().size(), 20);
  for (const Trial& trial : history()) {
    const bool faulty = trial.trace.find(kFaultMark) != std::string::npos;
    EXPECT_EQ(trial.outcome, faulty ? GetParam().outcome : Outcome::Timed)
        << trial.detail << trial.trace;
    EXPECT_FALSE(faulty && trial.confirmed);
  }
  EXPECT_TRUE(applied(target).isTuned());
  EXPECT_THAT(print(applied(target).trace), testing::Not(HasSubstr(kFaultMark)));
}

INSTANTIATE_TEST_SUITE_P(Injected, FaultyKernel, testing::ValuesIn(kFaults),
                         [](const auto& fault) { return fault.param.name; });

TEST_F(Tuning, TheDefaultIsTheFirstIncumbentAndEachWinnerBeatTheOneBefore) {
  tuneTasks(tasks, target, database(), {.trials = 40});
  const std::vector<Trial> trials = history();
  EXPECT_EQ(trials[0].trace,
            print(SearchSpace(toProgram(*tasks[0].function), target).defaultCandidate().trace));
  ASSERT_TRUE(trials[0].confirmed);
  const Trial* incumbent = trials.data();
  for (const Trial& trial : std::span(trials).subspan(1)) {
    EXPECT_EQ(trial.samples.size(), trial.incumbentSamples.size());
    if (!trial.confirmed) continue;
    EXPECT_GE(trial.samples.size(), 9);
    EXPECT_LT(trial.seconds, incumbent->seconds);
    incumbent = &trial;
  }
  EXPECT_EQ(print(applied(target).trace), incumbent->trace);
}

TEST_F(Tuning, ASecondJobGoesOnWithoutMeasuringAnythingTwice) {
  for (int job = 0; job < 2; ++job) tuneTasks(tasks, target, database(), {.trials = 15});
  std::set<std::string> hashes;
  for (const Trial& trial : history()) hashes.insert(trial.codeHash);
  EXPECT_EQ(hashes.size(), 30);
}

TEST_F(Tuning, TheCostModelStartsFromTheStoredTrialsOfOtherWorkloads) {
  // Stored times that turn the analytic order round, so that only learning can follow them.
  const SearchSpace stored(toProgram(*tasks[0].function), target);
  std::vector<Trial> trials{{.seconds = 1, .features = "1 5 nan"}, {.seconds = 1, .features = ""}};
  const std::vector<Candidate> candidates = makeRandomReplay(stored, 1)->propose(60);
  for (const Candidate& one : candidates)
    trials.push_back(
        {.seconds = 1 / one.features.estimatedCycles, .features = print(one.features)});
  database().add({.key = "another"}, target, trials);
  const auto [least, most] = std::ranges::minmax_element(
      candidates, {}, [](const Candidate& one) { return one.features.estimatedCycles; });
  for (const int cores : {1, 2}) {
    CostModel model = learnFrom(database(), hostTarget(cores));
    model.update();
    const std::vector<double> costs = model.predict({&least->features, &most->features});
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

TEST_F(Tuning, ARecordThatDoesNotReplayIsReportedAndPassedOver) {
  tuneTasks(tasks, target, database(), {.trials = 1});
  std::vector<Trial> broken{{.trace = "split nothing 0 2", .seconds = 1e-12, .confirmed = true}};
  database().add(tasks[0].workload, target, broken);
  const Coverage coverage = applyBest(tasks, target, PassContext(), databases);
  EXPECT_EQ(print(coverage.tasks[0].trace), history()[0].trace);
  EXPECT_THAT(coverage.warnings, testing::ElementsAre(HasSubstr("no stage 'nothing'")));

  tuneTasks(tasks, target, database(), {.trials = 1});
  EXPECT_FALSE(history()[1].confirmed);
}

TEST_F(Tuning, AMissNamesItsCause) {
  EXPECT_THAT(applied(target).miss, HasSubstr("no record of this workload"));
  std::vector<Trial> failed{{.outcome = Outcome::Crashed}};
  database().add(tasks[0].workload, target, failed);
  EXPECT_THAT(applied(target).miss, HasSubstr("none of its trials was verified"));
  tuneTasks(tasks, target, database(), {.trials = 1});
  EXPECT_THAT(applied(hostTarget(7)).miss, HasSubstr("num-cores '1', not '7'"));

  TestGraph g;
  const NodeId x = g.input({13, 31});
  tasks = extractTasks(g.returning(g.op("matmul", {x, g.weights({31, 37})})), PassContext());
  EXPECT_THAT(applied(target).miss, HasSubstr("other operators fused to it"));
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
  EXPECT_EQ(nextTask({{.history = {100}, .rooflineSeconds = 80}, small}), 0);
  EXPECT_EQ(nextTask({{.history = {100}, .rooflineSeconds = 99}, small}), 1);
  EXPECT_EQ(nextTask({{.history = {100}, .refined = true}, small}, false), 0);
  EXPECT_EQ(nextTask({{.history = {100}, .refined = true}, small}, true), 1);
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
