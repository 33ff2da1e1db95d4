#include "database/database.h"

#include <filesystem>

#include "compiler/support/files.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class DatabaseTest : public testing::Test {
 protected:
  void add(const std::string& key, const Target& on, std::vector<Trial> trials) const {
    Database(path, Database::Mode::Write).add({key, "structure", "anchor", "text", 1}, on, trials);
  }

  std::vector<std::string> best(const std::string& key, const Target& on) const {
    std::vector<std::string> traces;
    for (const Trial& trial : Database(path, Database::Mode::Read).best(key, on, 10))
      traces.push_back(trial.trace);
    return traces;
  }

  std::string openError(Database::Mode mode) const {
    return errorOf([&] { Database(path, mode); });
  }

  TempFolder folder;
  std::string path = folder / "it's \"tuning\".db";
  Target target{"x86_64-unknown-linux-gnu", "znver3", {"avx", "avx2"}, 2};
};

TEST_F(DatabaseTest, TheBestIsTheFastestConfirmedTrialOfThatWorkloadAndTarget) {
  add("a", target,
      {{.trace = "slow", .seconds = 3, .confirmed = true},
       {.trace = "fast", .seconds = 2, .confirmed = true},
       {.trace = "lucky", .seconds = 1},
       {.trace = "wrong", .outcome = Outcome::Wrong, .seconds = 0.5, .confirmed = true}});
  const Trial fastest{.trace = "other", .seconds = 0.1, .confirmed = true};
  add("b", target, {fastest});
  std::vector<Target> others(4, target);
  others[0].triple = "x86_64-unknown-linux-musl";
  others[1].cpu = "znver2";
  others[2].features.pop_back();
  others[3].cores = 1;
  for (const Target& other : others) {
    EXPECT_THAT(best("a", other), ElementsAre());
    add("a", other, {fastest});
  }
  EXPECT_THAT(best("a", target), ElementsAre("fast", "slow"));
}

TEST_F(DatabaseTest, SimilarWorkloadsComeByAnchorAndThenBySize) {
  Database database(path, Database::Mode::Write);
  const std::vector<Workload> workloads{{"own", "", "conv", "", 10},
                                        {"far", "", "pool", "", 99},
                                        {"near", "", "pool", "", 12},
                                        {"twin", "", "conv", "", 50}};
  for (const Workload& workload : workloads) {
    std::vector<Trial> trials{{.trace = "beaten", .seconds = 2, .confirmed = true},
                              {.trace = workload.key, .seconds = 1, .confirmed = true}};
    database.add(workload, target, trials);
  }
  std::vector<std::string> found;
  for (const auto& [trace, sameAnchor] : database.similar(workloads[0], target, 9))
    found.push_back(trace + (sameAnchor ? "!" : ""));
  EXPECT_THAT(found, ElementsAre("twin!", "near", "far"));
}

TEST_F(DatabaseTest, EveryTrialComesBackWhole) {
  const std::string hostile = "'); DROP TABLE trials; --";
  add(hostile, target,
      {{0, hostile, "hash", Outcome::Timed, "", 0.25, {0.5, 1.5e-6}, {1, 2}, true},
       {.outcome = Outcome::TimedOut, .detail = hostile}});
  Database database(path, Database::Mode::Read);
  const std::vector<Trial> trials = database.history(hostile, target);
  ASSERT_EQ(trials.size(), 2);
  EXPECT_EQ(trials[0].trace, hostile);
  EXPECT_THAT(trials[0].samples, ElementsAre(0.5, 1.5e-6));
  EXPECT_THAT(trials[0].incumbentSamples, ElementsAre(1, 2));
  EXPECT_EQ(trials[1].outcome, Outcome::TimedOut);
  EXPECT_EQ(trials[1].detail, hostile);
  EXPECT_EQ(database.stats().outcomes,
            (std::map<std::string, int64_t>{{"timed", 1}, {"timed_out", 1}}));
}

TEST_F(DatabaseTest, AFailedBatchLeavesNoRow) {
  add("a", target, {{.trace = "first"}});
  Connection(path, true)
      .runScript(
          "CREATE TRIGGER fault BEFORE INSERT ON trials WHEN NEW.trace = 'third' BEGIN SELECT "
          "RAISE(FAIL, 'injected'); END");
  EXPECT_THAT(errorOf([&] { add("a", target, {{.trace = "second"}, {.trace = "third"}}); }),
              HasSubstr("injected"));
  EXPECT_EQ(Database(path, Database::Mode::Read).stats().records, 1);
}

TEST_F(DatabaseTest, ReadingAMissingFileDoesNotCreateIt) {
  EXPECT_THAT(openError(Database::Mode::Read), HasSubstr("No such file"));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(DatabaseTest, OtherFilesAreRefusedUntouched) {
  const auto expectRefusal = [&](const std::string& cause) {
    const std::string before = readFile(path);
    EXPECT_THAT(openError(Database::Mode::Write),
                testing::AllOf(HasSubstr(path), HasSubstr(cause)));
    EXPECT_EQ(readFile(path), before);
    std::filesystem::remove(path);
  };
  writeFile(path, std::string(200, 'x'));
  expectRefusal("not a database");
  Connection(path, true).runScript("CREATE TABLE recipes (name)");
  expectRefusal("another program");
  add("a", target, {{}});
  Connection(path, true).runScript("PRAGMA user_version = 99");
  expectRefusal("upgrade hone");
}

}  // namespace
}  // namespace hone::test
