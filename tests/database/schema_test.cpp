#include "database/schema.h"

#include "compiler/support/files.h"
#include "database/database.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

/// A file of today's version, and the scripts of an imagined later release.
class Migration : public testing::Test {
 protected:
  void SetUp() override {
    std::vector<Trial> trials{{.trace = "a"}, {.trace = "bcd"}};
    Database(path, Database::Mode::Write).add({"key"}, {}, trials);
    before = readFile(path);
    later.insert(later.end(),
                 {"ALTER TABLE trials ADD COLUMN size", "UPDATE trials SET size = length(trace)"});
  }

  int64_t totalSize(bool writable) {
    return openDatabase(path, writable, later).queryInteger("SELECT sum(size) FROM trials");
  }

  TempFolder folder;
  std::string path = folder / "t.db";
  std::string before;
  std::vector<const char*> later{migrations().begin(), migrations().end()};
};

TEST_F(Migration, AReaderSeesTheNewSchemaAndLeavesTheFileAlone) {
  EXPECT_EQ(totalSize(false), 4);
  EXPECT_EQ(readFile(path), before);
}

TEST_F(Migration, AWriterMigratesTheFileOnce) {
  EXPECT_EQ(totalSize(true), 4);
  EXPECT_EQ(totalSize(true), 4);
  EXPECT_THAT(errorOf([&] { openDatabase(path, false); }), testing::HasSubstr("upgrade hone"));
}

TEST_F(Migration, AFailureUndoesTheStepsBeforeIt) {
  later.push_back("DELETE FROM nowhere");
  EXPECT_THAT(errorOf([&] { totalSize(true); }), testing::HasSubstr("nowhere"));
  EXPECT_EQ(readFile(path), before);
}

}  // namespace
}  // namespace hone::test
