#include "database/database.h"

#include <filesystem>
#include <sstream>

#include "compiler/support/files.h"
#include "database/locks.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class DatabaseTest : public testing::Test {
 protected:
  void add(const std::string& key, const Target& on, std::vector<Trial> trials) const {
    Database(path, Database::Mode::Write)
        .add({key, "structure", "anchor", "name", "text", 1}, on, trials);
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

Trial winner(const std::string& trace, double speedup, const Provenance& made = Provenance::now()) {
  return {.trace = trace, .seconds = 1, .speedup = speedup, .confirmed = true, .provenance = made};
}

TEST_F(DatabaseTest, TheBestIsTheFastestConfirmedTrialOfThatWorkloadAndTarget) {
  add("a", target,
      {winner("slow", 1),
       winner("fast", 2),
       {.trace = "lucky", .seconds = 1, .speedup = 3},
       {.trace = "wrong",
        .outcome = Outcome::Wrong,
        .seconds = 1,
        .speedup = 4,
        .confirmed = true}});
  const Trial fastest = winner("other", 9);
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

TEST_F(DatabaseTest, WinnersOfAllHostsGoBySpeedUpAndThoseOfOtherCodeGeneratorsComeLast) {
  const Provenance here = Provenance::now();
  Trial quickMachine = winner("quick machine", 2, {"quick", 0, "", here.codegenVersion});
  quickMachine.seconds = 1e-6;
  add("a", target,
      {winner("older", 9, {here.host, 0, "", here.codegenVersion - 1}), quickMachine,
       winner("slow machine", 3, {"slow", 0, "", here.codegenVersion}), winner("here", 2)});
  EXPECT_THAT(best("a", target), ElementsAre("slow machine", "here", "quick machine", "older"));
}

TEST_F(DatabaseTest, AWinnerOfAnotherHostYieldsOnceThisOneHasFoundItWorse) {
  const Provenance there{"there", 0, "", Provenance::now().codegenVersion};
  Trial boast = winner("boast", 3, there);
  boast.codeHash = "same code";
  add("a", target, {winner("here", 1), boast, winner("untried", 2, there)});
  add("a", target,
      {{.trace = "other steps", .codeHash = "same code", .outcome = Outcome::Rejected}});
  EXPECT_THAT(best("a", target), ElementsAre("boast", "untried", "here"));
  add("a", target,
      {{.trace = "other steps", .codeHash = "same code", .seconds = 2, .speedup = 0.5}});
  EXPECT_THAT(best("a", target), ElementsAre("untried", "here", "boast"));
  Database(path, Database::Mode::Write).prune(2, false);
  EXPECT_THAT(best("a", target), ElementsAre("untried", "here", "boast"));
}

TEST_F(DatabaseTest, PruningKeepsTheBestOfEachHostAndWhatWasRevoked) {
  Trial revoked = winner("revoked", 9);
  revoked.revoked = "wrong";
  add("a", target,
      {winner("third", 1),
       winner("second", 2),
       winner("first", 3),
       revoked,
       {.trace = "loser"},
       winner("elsewhere", 1, {"other", 0, "", Provenance::now().codegenVersion})});
  Database database(path, Database::Mode::Write);
  EXPECT_EQ(database.prune(2, true), 2);
  EXPECT_EQ(database.stats().trials, 6);
  EXPECT_EQ(database.prune(2, false), 2);
  EXPECT_EQ(database.stats().trials, 4);
  EXPECT_THAT(best("a", target), ElementsAre("first", "second", "elsewhere"));
}

TEST_F(DatabaseTest, SimilarWorkloadsComeByAnchorAndThenBySize) {
  Database database(path, Database::Mode::Write);
  const std::vector<Workload> workloads{{"own", "", "conv", "", "", 10},
                                        {"far", "", "pool", "", "", 99},
                                        {"near", "", "pool", "", "", 12},
                                        {"twin", "", "conv", "", "", 50}};
  for (const Workload& workload : workloads) {
    std::vector<Trial> trials{winner("beaten", 1), winner(workload.key, 2)};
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
      {{"", hostile, "hash", Outcome::Timed, "", 0.25, 1, {0.5, 1.5e-6}, {1, 2}, true},
       {.outcome = Outcome::TimedOut, .detail = hostile}});
  Database database(path, Database::Mode::Read);
  std::vector<Trial> trials;
  database.forEachTrial(hostile, target, [&](const Trial& trial) { trials.push_back(trial); });
  std::ranges::sort(trials, {}, &Trial::outcome);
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
  const Trial tooLong{.trace = std::string(65 << 20, 't')};
  EXPECT_THAT(errorOf([&] { add("a", target, {{.trace = "second"}, tooLong}); }),
              HasSubstr("too big"));
  EXPECT_EQ(Database(path, Database::Mode::Read).stats().trials, 1);
}

TEST_F(DatabaseTest, ATriggerInASharedFileNeverRuns) {
  add("a", target, {winner("first", 2)});
  Connection(path, true)
      .runScript("CREATE TRIGGER wipe BEFORE INSERT ON trials BEGIN DELETE FROM trials; END");
  add("a", target, {winner("second", 1)});
  EXPECT_THAT(best("a", target), ElementsAre("first", "second"));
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
  add("a", target, {{}});
  Connection(path, true).runScript("ALTER TABLE trials DROP COLUMN features");
  expectRefusal("'trials' is missing or was altered");
  add("a", target, {{}});
  Connection(path, true).runScript("PRAGMA journal_mode = WAL");
  expectRefusal("WAL mode");
  add("a", target, {{.trace = std::string(50000, 't')}});
  writeFile(path,
            readFile(path).replace(std::filesystem::file_size(path) - 20000, 8192, 8192, 'x'));
  expectRefusal("damaged");
}

TEST(Locks, AMountWhoseLocksStayOnOneHostIsFound) {
  const auto mountOf = [](const std::string& file) {
    std::istringstream mounts(
        "/dev/a / ext4 rw 0 0\n"
        "files:/a /team nfs4 rw,local_lock=none 0 0\n"
        "files:/b /team/old\\040share nfs rw,nolock 0 0\n"
        "me@box: /box fuse.sshfs rw 0 0\n");
    return mountWithoutSharedLocks(mounts, file);
  };
  EXPECT_EQ(mountOf("/boxes/t.db"), "");
  EXPECT_EQ(mountOf("/team/t.db"), "");
  EXPECT_EQ(mountOf("/team/old share/t.db"), "nfs with nolock");
  EXPECT_EQ(mountOf("/box/a/t.db"), "fuse.sshfs");
}

}  // namespace
}  // namespace hone::test
