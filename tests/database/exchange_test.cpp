#include "database/exchange.h"

#include <set>

#include "compiler/support/files.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

/// Draws from so few values that databases overlap and contradict each other.
void fillAtRandom(const std::string& path, Random& random, std::set<std::string>& trialIds) {
  Database database(path, Database::Mode::Write);
  const auto word = [&] { return random.pick<std::string>({"a", "b"}); };
  database.transaction([&] {
    for (int i = 0; i < 30; ++i) {
      std::vector<Trial> trials{{.trace = word(),
                                 .seconds = 1.0 / 3,
                                 .samples = {1e-7 / 3},
                                 .confirmed = true,
                                 .revoked = random.pick<std::string>({"", "", "wrong", "slow"}),
                                 .provenance = {word(), 1.001, "1", 1}}};
      database.add({.key = word(), .text = word()}, {"triple", word(), {"avx", "fma"}}, trials);
      trialIds.insert(trials[0].id);
      database.put(Seed{{random.below(3)}, {random.below(3)}, 1 + random.unit(), word()});
      database.put(Job{.id = word(), .model = word(), .spentSeconds = 1.0 * random.below(50)});
    }
  });
}

std::string contentOf(const std::string& path) {
  Database database(path, Database::Mode::Read);
  exportJsonLines(database, 0, path + ".jsonl");
  return readFile(path + ".jsonl");
}

TEST(Merge, IsCommutativeAssociativeAndIdempotentAndSurvivesAnExport) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const TempFolder folder;
    std::set<std::string> trialIds;
    for (const char* name : {"a", "b", "c"}) fillAtRandom(folder / name, random, trialIds);
    const auto merge = [&](std::vector<std::string> names, const std::string& into) {
      for (std::string& name : names) name = folder / name;
      importFiles(names, folder / into);
      return contentOf(folder / into);
    };
    const std::string ab = merge({"a", "b"}, "ab");
    EXPECT_NE(ab, contentOf(folder / "a"));
    EXPECT_EQ(merge({"b", "a"}, "ba"), ab);
    EXPECT_EQ(merge({"a", "b", "a"}, "aba"), ab);
    EXPECT_EQ(merge({"ab.jsonl"}, "imported"), ab);
    merge({"c", "b"}, "cb");
    EXPECT_EQ(merge({"ab", "c"}, "abc"), merge({"cb", "a"}, "a"));
    EXPECT_EQ(Database(folder / "abc", Database::Mode::Read).stats().trials, trialIds.size());
  }
}

TEST(Merge, DoesNotBringARevokedRecordBack) {
  const TempFolder folder;
  Database database(folder / "a", Database::Mode::Write);
  std::vector<Trial> trials{{.seconds = 1, .confirmed = true}};
  database.add({"key"}, {}, trials);
  EXPECT_EQ(exportSnapshot(database, 1, folder / "copy"), 1);
  database.revoke("key", {}, trials[0].id, "wrong");
  EXPECT_EQ(importFiles({folder / "copy"}, folder / "a")[0].added, 0);
  EXPECT_THAT(database.best("key", {}, 1), testing::IsEmpty());
}

}  // namespace
}  // namespace hone::test
