#include <deque>
#include <set>

#include "compiler/passes/passes.h"
#include "compiler/support/random.h"
#include "tests/tuner/tuning_fixture.h"
#include "tuner/device/deployed_model.h"
#include "tuner/fleet/fleet_node.h"
#include "tuner/fleet/roster.h"
#include "tuner/fleet/shard.h"

namespace hone::test {
namespace {

using testing::HasSubstr;
using Kind = FleetEvent::Kind;

/// Real nodes in this thread, which answer in a seeded random order.
class SimulatedFleet : public Fleet {
 public:
  explicit SimulatedFleet(int nodes) {
    while (count(nodes_) < nodes) join();
  }

  void join() {
    events_.push_back({Kind::Joined, count(nodes_), fmt::format("node {}", nodes_.size())});
    nodes_.emplace_back();
  }

  void send(int node, const std::string& message) override {
    EXPECT_TRUE(inboxes_.emplace(node, message).second) << "a second message for a busy node";
  }

  std::optional<FleetEvent> receive(double seconds) override {
    if (events_.empty() && seconds > 0 && !inboxes_.empty()) work();
    if (events_.empty()) return std::nullopt;
    const FleetEvent event = events_.front();
    events_.pop_front();
    return event;
  }

  void dismiss(int node) override { inboxes_.erase(node); }

  /// Sees each answer to an order, and may change it. If it returns false, the node dies instead.
  std::function<bool(int node, const Order&, Answer&)> intercept = [](auto&&...) { return true; };
  std::set<int> unfit;

 private:
  void work() {
    const auto inbox =
        inboxes_.extract(std::next(inboxes_.begin(), random_.below(count(inboxes_))));
    const int node = inbox.key();
    NodeReply reply = decodeReply(nodes_[node].handle(inbox.mapped()));
    const std::string host = fmt::format("host{}", node);
    for (Trial& trial : reply.answer.trials) trial.provenance.host = host;
    if (!reply.host.empty()) {
      reply.host = host;
      if (unfit.contains(node)) reply.unfitness = "its CPU lacks everything";
    } else if (reply.unfitness.empty() && !decodeRelayed(inbox.mapped()) &&
               !intercept(node, decodeOrder(inbox.mapped()), reply.answer)) {
      return events_.push_back({Kind::Lost, node, "unplugged"});
    }
    events_.push_back({Kind::Replied, node, encode(reply)});
  }

  std::deque<FleetNode> nodes_;
  std::map<int, std::string> inboxes_;
  std::deque<FleetEvent> events_;
  Random random_{1};
};

class FleetTuning : public Tuning {
 protected:
  TuneStatus tuneOn(Fleet& fleet, int trials, const std::string& tuner = "xgb") {
    options.onWarning = [&](const std::string& text) { warnings += text + "\n"; };
    Roster roster(fleet, {target, {}, tuner}, options);
    database().setHomeHost(roster.refereeHost());
    RunningJob job(database(), tasks, target, {.budget = {.trials = trials}, .again = true});
    return tuneTasks(tasks, job, options, roster);
  }

  std::set<std::string> storedTraces() {
    std::set<std::string> traces;
    for (const Trial& trial : history()) traces.insert(trial.trace);
    return traces;
  }

  void expectDistinctTrials(size_t number) {
    std::set<std::string> hashes;
    for (const Trial& trial : history()) hashes.insert(trial.codeHash);
    EXPECT_EQ(history().size(), number);
    EXPECT_EQ(hashes.size(), number);
  }

  /// Every node but the referee claims a sensational winner in each round.
  static void boast(int node, const Order& order, Answer& answer) {
    if (node == 0 || order.duty != Duty::Measure) return;
    for (Trial& trial : answer.trials) trial.confirmed = false;
    answer.trials.at(0).confirmed = true;
    answer.trials[0].speedup = kBoast;
  }

  static constexpr double kBoast = 1000;
  TuneOptions options;
  std::string warnings;
};

TEST_F(FleetTuning, NodesShareOneTaskWithoutMeasuringAnythingTwice) {
  SimulatedFleet first(3);
  EXPECT_EQ(tuneOn(first, 60).trials, 60);
  EXPECT_EQ(database().stats().hosts.size(), 3);
  SimulatedFleet second(2);
  tuneOn(second, 30);
  expectDistinctTrials(90);
  EXPECT_TRUE(applied(target).isExact());
}

TEST_F(FleetTuning, TheRefereeRunsWholeModelsBeforeAndAfterASearch) {
  SimulatedFleet fleet(2);
  Roster roster(fleet, {target, {}, "xgb"}, options);
  database().setHomeHost(roster.refereeHost());
  RunningJob job(database(), tasks, target, {.budget = {.trials = 8}});
  const WorkerOptions worker{.relay = std::bind_front(&Roster::relay, &roster)};
  std::vector<Graph> models{denseLayer(5, 16, 8, 1), denseLayer(5, 16, 8, 2)};
  std::vector<std::unique_ptr<DeployedModel>> deployed;
  for (const Graph& graph : models) {
    const PreparedModel model{target, PassContext(), prepare({graph}, PassContext())};
    const Coverage coverage = applyBest(tasksOf(model.module.graph), target, model.context, {});
    BuiltPackage built = buildWith(coverage, model, {});
    deployed.push_back(deploy(built.package, worker));
  }
  for (int lap = 0; lap < 2; ++lap) {
    for (int i = 0; i < count(models); ++i) {
      const std::vector<Tensor> inputs = randomInputs(models[i], lap);
      EXPECT_TRUE(isClose(deployed[i]->run(inputs)[0], interpret(models[i], inputs)[0]));
      EXPECT_GT(deployed[i]->time(1, 1, true)[0].calls.at(0), 0);
    }
    tuneTasks(tasks, job, options, roster);
    roster.awaitAll();
  }
  EXPECT_EQ(history().size(), 8);
  roster.dismissAll();
  EXPECT_THROW(deployed[0]->time(1, 1, false), WorkerUnreachable);
}

TEST_F(FleetTuning, OnlyTheRefereeMakesWinners) {
  SimulatedFleet fleet(3);
  int boasts = 0;
  fleet.intercept = [&](int node, const Order& order, Answer& answer) {
    boast(node, order, answer);
    boasts += node != 0 && order.duty == Duty::Measure ? 1 : 0;
    return true;
  };
  tuneOn(fleet, 60);
  EXPECT_GT(boasts, 0);
  expectDistinctTrials(60);
  for (const Trial& trial : history()) {
    EXPECT_LT(trial.speedup, kBoast);
    EXPECT_TRUE(!trial.confirmed || trial.provenance.host == "host0");
  }
}

TEST_F(FleetTuning, EveryTaskGetsATrialBeforeTheBudgetIsSpent) {
  for (const int rows : {5, 6, 7})
    tasks.push_back(extractTasks(denseLayer(rows, 40, 24), PassContext())[0]);
  SimulatedFleet fleet(3);
  EXPECT_EQ(tuneOn(fleet, 5).validTasks(), 4);
  expectDistinctTrials(5);
}

class LostNode : public FleetTuning, public testing::WithParamInterface<int> {};

TEST_P(LostNode, ItsRoundGoesToAnotherWhicheverStepItWasAt) {
  SimulatedFleet fleet(2);
  int answers = 0;
  std::set<std::string> ordered;
  fleet.intercept = [&](int node, const Order& order, Answer& answer) {
    for (const Proposal& proposal : order.proposals) ordered.insert(print(proposal.trace));
    if (answers < GetParam()) boast(node, order, answer);
    return answers++ != GetParam();
  };
  const TuneStatus status = tuneOn(fleet, 40);
  EXPECT_THAT(warnings, HasSubstr("unplugged"));
  EXPECT_EQ(status.stopCause, "");
  EXPECT_EQ(status.tasks[0].failures, 0);
  expectDistinctTrials(40);
  EXPECT_THAT(storedTraces(), testing::IsSupersetOf(ordered));
  EXPECT_TRUE(applied(target).isExact());
}

INSTANTIATE_TEST_SUITE_P(AtAnswer, LostNode, testing::Range(0, 8));

TEST_F(FleetTuning, ANodeThatJoinsLateTakesOverFromTheLast) {
  SimulatedFleet fleet(1);
  fleet.intercept = [&](int node, const Order& order, Answer&) {
    const bool dies = node == 0 && order.duty == Duty::Measure;
    if (dies) fleet.join();
    return !dies;
  };
  tuneOn(fleet, 20);
  expectDistinctTrials(20);
  EXPECT_EQ(database().stats().hosts.at("host1"), 19);
}

TEST_F(FleetTuning, AnInterruptKeepsARoundThatOnlyAwaitsItsReferee) {
  SimulatedFleet fleet(2);
  std::set<std::string> losers;
  fleet.intercept = [&](int node, const Order& order, Answer& answer) {
    boast(node, order, answer);
    for (const Trial& trial : answer.trials) {
      if (node == 1 && !trial.confirmed) losers.insert(trial.trace);
    }
    return true;
  };
  options.isInterrupted = [&] { return !losers.empty(); };
  tuneOn(fleet, 1000);
  EXPECT_FALSE(losers.empty());
  EXPECT_THAT(storedTraces(), testing::IsSupersetOf(losers));
}

TEST_F(FleetTuning, OneNodeSearchesAsALocalJobDoes) {
  // Random replay ignores the timings, so the candidates follow from the seed alone.
  tune(30, {.makeStrategy = strategyNamed("random")});
  const std::set<std::string> local = storedTraces();
  databases[0] = Database(folder / "fleet.db", Database::Mode::Write);
  SimulatedFleet fleet(1);
  tuneOn(fleet, 30, "random");
  EXPECT_EQ(local.size(), 30);
  EXPECT_EQ(storedTraces(), local);
}

TEST_F(FleetTuning, AnOrderThatFailsOnOneNodeIsTriedAgain) {
  SimulatedFleet fleet(2);
  std::set<std::string> failed;
  fleet.intercept = [&](int, const Order& order, Answer& answer) {
    if (order.duty != Duty::Measure || !failed.empty()) return true;
    for (const Proposal& proposal : order.proposals) failed.insert(print(proposal.trace));
    answer = {.failure = "injected"};
    return true;
  };
  tuneOn(fleet, 30);
  EXPECT_THAT(warnings, testing::Not(HasSubstr("injected")));
  EXPECT_FALSE(failed.empty());
  EXPECT_THAT(storedTraces(), testing::IsSupersetOf(failed));
}

TEST_F(FleetTuning, AnUnfitNodeIsLeftOut) {
  SimulatedFleet fleet(2);
  fleet.unfit = {0};
  tuneOn(fleet, 14);
  EXPECT_THAT(warnings, HasSubstr("leaving out node 0: its CPU lacks everything"));
  EXPECT_THAT(database().stats().hosts, testing::ElementsAre(testing::Pair("host1", 14)));
}

TEST_F(FleetTuning, WithoutAFitNodeTheErrorSaysWhatEachLacks) {
  SimulatedFleet fleet(1);
  target.cpu = target.cpu == "core2" ? "haswell" : "core2";
  target.isNative = false;
  EXPECT_THAT([&] { tuneOn(fleet, 1); }, testing::ThrowsMessage<Error>(testing::ContainsRegex(
                                             "node 0: its processor is .*not " + target.cpu)));
}

TEST(Shards, NoneExceedsAnotherByMoreThanItsSmallestTask) {
  Random random(7);
  for (int attempt = 0; attempt < 200; ++attempt) {
    std::vector<double> costs(1 + random.below(40));
    for (double& cost : costs) cost = std::exp(6 * random.unit());
    const int shards = 1 + random.below(8);
    const std::vector<int> owners = balance(costs, shards);
    std::vector<double> loads(shards);
    for (int i = 0; i < count(costs); ++i) loads.at(owners[i]) += costs[i];
    for (int i = 0; i < count(costs); ++i)
      EXPECT_LE(loads[owners[i]] - costs[i], std::ranges::min(loads) + 1e-9) << attempt;
  }
}

}  // namespace
}  // namespace hone::test
