#include "compiler/schedule/step_text.h"
#include "compiler/support/text.h"
#include "tests/support/kernel_checker.h"
#include "tests/support/operator_cases.h"
#include "tests/tuner/tuning_fixture.h"
#include "tuner/apply/stored_trace.h"

namespace hone::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ApplyBest : public Tuning {
 protected:
  std::string traceWithRows(int rows) const {
    return print(space().sample(Sampler({{"matmul.vectors", 2}, {"matmul.rows", rows}}))->trace);
  }

  void useProduct(const Shape& left, DType dtype = DType::Float32) {
    TestGraph g;
    Random random(1);
    const NodeId x = g.input(left, dtype);
    const NodeId weights = g.addConstant(Tensor::random({dtype, {31, 37}}, random));
    product = g.returning(g.op("matmul", {x, weights}));
    tasks = extractTasks(product, PassContext());
  }

  Graph product;
};

TEST_F(ApplyBest, ARecordThatDoesNotReplayIsReportedAndTheNextIsUsed) {
  store({.trace = traceWithRows(3)});
  store({.trace = "split nothing 0 2", .speedup = 9});
  const Coverage coverage = applyBest(tasks, target, PassContext(), databases);
  EXPECT_EQ(print(coverage.tasks[0].trace), traceWithRows(3));
  EXPECT_THAT(coverage.warnings, ElementsAre(HasSubstr("no stage 'nothing'")));
}

TEST_F(ApplyBest, ARecordOfOtherCodeIsAHintUntilAJobMeasuresIt) {
  store({.trace = traceWithRows(3), .codeHash = "of other code", .speedup = 9});
  const Coverage coverage = applyBest(tasks, target, PassContext(), databases);
  EXPECT_EQ(coverage.tasks[0].match, Match::Transferred);
  EXPECT_EQ(print(coverage.tasks[0].trace), traceWithRows(3));
  EXPECT_THAT(errorOf([&] { requireFullCoverage(coverage, "Tune it"); }),
              testing::AllOf(HasSubstr("only a hint"), testing::EndsWith("Tune it")));
  tune(2);
  EXPECT_EQ(history().at(1).origin, "default");
  EXPECT_EQ(history().at(2).trace, traceWithRows(3));
  EXPECT_EQ(applied(target).match, Match::Exact);
}

TEST_F(ApplyBest, DecisionsThatGiveTheMeasuredCodeOutliveAStep) {
  const Candidate measured = *space().replay(*parseTrace(traceWithRows(3)));
  store({.trace = traceWithRows(3) + "a_step_of_old matmul 2\n", .codeHash = measured.codeHash()});
  EXPECT_EQ(applied(target).match, Match::Exact);
  EXPECT_EQ(applied(target).trace, measured.trace);
  tune(1);
  EXPECT_EQ(history().at(1).origin, "search");
}

TEST_F(ApplyBest, ARecordWhoseKeysHaveChangedTransfersAndIsMeasuredFirst) {
  const Workload current = tasks[0].workload;
  Workload& old = tasks[0].workload;
  old.key = old.structureKey = old.anchorKey = stableHash("of another release");
  store({.trace = traceWithRows(3)});
  tasks[0].workload = current;
  EXPECT_EQ(applied(target).match, Match::Transferred);
  EXPECT_EQ(print(applied(target).trace), traceWithRows(3));
  tune(2);
  EXPECT_EQ(history().at(2).origin, "record");
  EXPECT_EQ(history().at(2).trace, traceWithRows(3));
}

TEST_F(ApplyBest, ARecordStaysExactWhenAScalarIsRetrained) {
  const auto useScale = [&](double scale) {
    TestGraph g;
    const NodeId product = g.op("matmul", {g.input({13, 31}), g.weights({31, 37})});
    const NodeId factor = g.addConstant(Tensor::ofReals({DType::Float32, {}}, std::vector{scale}));
    tasks =
        extractTasks(g.returning(g.op("mul", {g.op("relu", {product}), factor})), PassContext());
    return print(space().defaultCandidate().kernel);
  };
  const std::string before = useScale(0.3);
  store({.trace = traceWithRows(3)});
  ASSERT_NE(useScale(0.7), before);
  EXPECT_EQ(applied(target).match, Match::Exact);
}

TEST_F(ApplyBest, TheFirstLayerWithARecordWinsWhateverTheLaterOnesClaim) {
  databases.emplace_back(folder / "team.db", Database::Mode::Write);
  store({.trace = traceWithRows(3), .speedup = 9}, 1);
  EXPECT_EQ(applied(target).database, folder / "team.db");
  store({.trace = traceWithRows(4)}, 0);
  EXPECT_EQ(print(applied(target).trace), traceWithRows(4));
}

TEST_F(ApplyBest, AnExactRecordOfALaterLayerBeatsATransferFromAnEarlierOne) {
  databases.emplace_back(folder / "team.db", Database::Mode::Write);
  store({.trace = traceWithRows(4)}, 0);
  useProduct({13, 31});
  const AppliedTask transferred = applied(target);
  EXPECT_EQ(transferred.match, Match::Transferred);
  EXPECT_THAT(transferred.miss.fields, ElementsAre("epilogue"));
  EXPECT_THAT(print(transferred.trace), HasSubstr(".rows 4\n"));
  Runner runner;
  expectInterpreterResult(product, target, {*space().replay(transferred.trace)}, runner);
  store({.trace = print(space().defaultCandidate().trace)}, 1);
  EXPECT_EQ(applied(target).match, Match::Exact);
}

TEST_F(ApplyBest, OnlyATargetWithTheSameRegistersLendsItsRecords) {
  const auto x86 = [](const std::string& rest) {
    return parseTarget("llvm -mtriple=x86_64-linux-gnu " + rest);
  };
  target = x86("-mcpu=znver3 -num-cores=1");
  store({.trace = traceWithRows(4)});
  const auto expect = [&](const std::string& other, Match match, const std::string& field) {
    EXPECT_EQ(applied(x86(other)).match, match) << other;
    EXPECT_THAT(applied(x86(other)).miss.fields, ElementsAre(field)) << other;
  };
  expect("-mcpu=haswell -num-cores=1", Match::Transferred, "CPU");
  expect("-mcpu=skylake-avx512 -num-cores=1", Match::Default, "CPU");
  expect("-mcpu=znver3 -num-cores=7", Match::Transferred, "cores");
}

TEST_F(ApplyBest, AMissNamesTheNearestRecordAndWhatDiffers) {
  EXPECT_THAT(applied(target).miss.reason, HasSubstr("no record of this workload"));
  std::vector<Trial> failed{{.outcome = Outcome::Crashed}};
  database().add(tasks[0].workload, target, failed);
  EXPECT_THAT(applied(target).miss.reason, HasSubstr("none of its trials"));
  for (const int rows : {2, 20, 200}) {
    useProduct({rows, 31});
    store({});
  }
  useProduct({24, 31});
  EXPECT_EQ(applied(target).miss.nearest, "matmul [20,31]x[31,37]");
  EXPECT_THAT(applied(target).miss.fields, ElementsAre("shape"));
  useProduct({200, 31}, DType::Float64);
  EXPECT_THAT(applied(target).miss.fields, ElementsAre("type"));
  EXPECT_THAT(applied(target).miss.reason, HasSubstr("'float32', not 'float64'"));
}

TEST_F(ApplyBest, ALegalButAbsurdTraceIsRefused) {
  tasks = extractTasks(denseLayer(256, 512, 512), PassContext());
  const SearchSpace whole = space();
  const TraceReader reader(whole);
  std::string copies;
  for (int step = 0; step < 5000; ++step) copies += "cache_write relu\n";
  EXPECT_THAT(reader.replay(copies).reason(), HasSubstr("far more steps"));
  EXPECT_THAT(reader.replay("layout weight 1 0 1024").reason(), HasSubstr("default schedule"));
}

TEST(StoredTrace, WithOneNumberOrLineChangedIsRefusedOrRight) {
  Runner runner;
  int accepted = 0;
  const int seeds = seedCount(60);
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph function =
        operatorCase(random.pick<std::string>({"conv", "matmul", "softmax", "max_pool"}), seed);
    const SearchSpace space(toProgram(function), hostTarget(2));
    std::vector<TraceLine> lines =
        parseLines(print(Trace{{}, space.sample(Sampler({}, seed, 0.5))->trace.steps}));
    if (lines.empty()) continue;
    const auto step = lines.begin() + random.below(count(lines));
    if (step->numbers.empty() || random.chance(0.4)) {
      lines.erase(step);
    } else {
      step->numbers[random.below(count(step->numbers))] =
          random.pick<int64_t>({-1, 0, 1, 2, 3, 7, 64, 1000, INT32_MAX});
    }
    std::string text;
    for (const TraceLine& line : lines) text += print(line) + "\n";
    Result<Candidate> candidate = TraceReader(space).replay(text);
    if (!candidate) continue;
    ++accepted;
    expectInterpreterResult(function, space.target(), {*candidate}, runner);
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, seeds);
}

TEST(StoredWorkload, GivesTheProgramOfEveryOperatorBack) {
  for (const OpDef* op : allOps()) {
    const Graph function = operatorCase(op->name, 1);
    if (std::ranges::any_of(function.nodes(), isPlacement)) continue;
    const Program before = toProgram(function);
    const Program after = toProgram(*taskOf(workloadOf(function)).function);
    EXPECT_EQ(print(after, after.output()), print(before, before.output())) << op->name;
  }
}

TEST(StoredWorkload, MustMatchItsKey) {
  Workload workload = workloadOf(denseLayer(2, 3, 4));
  workload.text = workloadOf(denseLayer(2, 3, 5)).text;
  EXPECT_THAT(errorOf([&] { taskOf(workload); }), HasSubstr("does not match its key"));
}

}  // namespace
}  // namespace hone::test
