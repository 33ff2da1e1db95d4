#include "database/schema.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "database/locks.h"

namespace hone {
namespace {

constexpr int64_t kApplicationId = 0x686f6e65;  // "hone"

/// A reader checks every page of a file up to this size. In a larger one it finds only the damage
/// that it comes upon, so that compiling stays quick.
constexpr uintmax_t kMostBytesChecked = uintmax_t{64} << 20;

constexpr std::array kMigrations{R"(
CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  structure_key TEXT NOT NULL,
  anchor_key TEXT NOT NULL,
  name TEXT NOT NULL,
  text TEXT NOT NULL,
  flops REAL NOT NULL
);
CREATE TABLE targets (
  id INTEGER PRIMARY KEY,
  triple TEXT NOT NULL,
  cpu TEXT NOT NULL,
  features TEXT NOT NULL,
  cores INTEGER NOT NULL,
  UNIQUE (triple, cpu, features, cores)
);
CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  workload INTEGER NOT NULL REFERENCES workloads,
  target INTEGER NOT NULL REFERENCES targets,
  fingerprint TEXT NOT NULL,
  outcome TEXT NOT NULL,
  detail TEXT NOT NULL,
  seconds REAL NOT NULL,
  speedup REAL NOT NULL,
  confirmed INTEGER NOT NULL,
  revoked TEXT NOT NULL,
  origin TEXT NOT NULL,
  job TEXT NOT NULL,
  host TEXT NOT NULL,
  unix_time REAL NOT NULL,
  hone_version TEXT NOT NULL,
  codegen_version INTEGER NOT NULL,
  code_hash TEXT NOT NULL,
  trace TEXT NOT NULL,
  samples TEXT NOT NULL,
  incumbent_samples TEXT NOT NULL,
  features TEXT NOT NULL,
  UNIQUE (workload, target, fingerprint)
);
CREATE INDEX winners ON trials (workload, target, codegen_version, host, speedup, fingerprint)
  WHERE confirmed = 1 AND revoked = '';
CREATE TABLE seeds (
  problem_rows INTEGER NOT NULL,
  problem_columns INTEGER NOT NULL,
  problem_depth INTEGER NOT NULL,
  tile_rows INTEGER NOT NULL,
  tile_columns INTEGER NOT NULL,
  tile_depth INTEGER NOT NULL,
  slowdown REAL NOT NULL,
  source TEXT NOT NULL,
  PRIMARY KEY (problem_rows, problem_columns, problem_depth, tile_rows, tile_columns, tile_depth)
);
CREATE TABLE jobs (
  id TEXT NOT NULL PRIMARY KEY,
  key TEXT NOT NULL,
  spent_seconds REAL NOT NULL,
  state TEXT NOT NULL
);
)",
                                 R"(CREATE TABLE fronts (
  id TEXT NOT NULL PRIMARY KEY,
  structure_key TEXT NOT NULL,
  state TEXT NOT NULL
))",
                                 R"(CREATE TABLE groupings (
  id TEXT NOT NULL PRIMARY KEY,
  structure_key TEXT NOT NULL,
  state TEXT NOT NULL
))",
                                 R"(CREATE TABLE recipes (
  id TEXT NOT NULL PRIMARY KEY,
  structure_key TEXT NOT NULL,
  state TEXT NOT NULL
);INSERT INTO recipes SELECT * FROM fronts UNION ALL SELECT * FROM groupings
;DROP TABLE fronts;DROP TABLE groupings)",
                                 R"(CREATE TABLE roundings (
  id TEXT NOT NULL,
  part INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (id, part)
))"};

constexpr std::string_view kSqliteMagic("SQLite format 3\0", 16);
constexpr const char* kForeign =
    "{}: this SQLite file belongs to another program; name a database that hone tune wrote";

std::string headerOf(const std::string& path) {
  const auto alone = lockOutOtherThreads();
  std::string header(100, '\0');
  if (!std::filesystem::is_regular_file(path)) return "";
  std::ifstream file(path, std::ios::binary);
  file.read(header.data(), std::ssize(header));
  return header.substr(0, file.gcount());
}

/// Refuses what SQLite would change, or give side files, just by opening it.
void checkHeader(const std::string& path) {
  constexpr size_t kJournalModeAt = 18;
  constexpr size_t kApplicationIdAt = 68;
  require(!std::filesystem::exists(path) || std::filesystem::is_regular_file(path),
          "{}: not a regular file; name a database that hone tune wrote", path);
  const std::string header = headerOf(path);
  if (header.empty() || std::filesystem::exists(path + "-journal")) return;
  require(!header.starts_with(kGitLfsPrefix), "{}: this is a Git LFS pointer; run 'git lfs pull'",
          path);
  require(header.starts_with(kSqliteMagic),
          "{}: this is not a database; name one that hone tune wrote. A TVM log or a JSON Lines "
          "export goes into one with 'hone db import'",
          path);
  if (header.size() < kApplicationIdAt + 4 || header[kJournalModeAt] != 2) return;
  require(header.substr(kApplicationIdAt, 4) == "hone", kForeign, path);
  fail(
      "{}: another program switched it to WAL mode, which is unsafe across hosts; switch it back "
      "with: sqlite3 {} 'PRAGMA journal_mode=DELETE'",
      path, shellWord(path));
}

std::map<std::string, std::string> definitionsIn(Connection& connection) {
  std::map<std::string, std::string> definitions;
  connection.query("SELECT name, sql FROM sqlite_schema", {},
                   [&](const SqlRow& row) { definitions[row.text(0)] = row.text(1); });
  return definitions;
}

/// The version of a file that is blank, or is hone's and has that version's tables.
size_t checkedVersion(Connection& connection, Migrations steps) {
  const std::string& path = connection.path();
  std::map<std::string, std::string> found = definitionsIn(connection);
  const int64_t application = connection.queryInteger("PRAGMA application_id");
  const int64_t version = connection.queryInteger("PRAGMA user_version");
  if (application == 0 && version == 0 && found.empty()) return 0;
  require(application == kApplicationId && version > 0, kForeign, path);
  require(version <= std::ssize(steps),
          "{}: its schema is version {}, and this hone reads up to {}; upgrade hone", path, version,
          steps.size());
  Connection model = Connection::temporary(path);
  for (const char* script : steps.first(version)) model.runScript(script);
  for (const auto& [name, sql] : definitionsIn(model)) {
    require(found.contains(name) && found[name] == sql, ErrorKind::Damaged,
            "{}: {} is missing or was altered; restore the file from a copy", path, quote(name));
  }
  return version;
}

void migrate(Connection& connection, Migrations steps) {
  connection.transaction([&] {
    // Another process may have been quicker.
    for (const char* script : steps.subspan(checkedVersion(connection, steps)))
      connection.runScript(script);
    connection.runScript(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                     kApplicationId, steps.size()));
  });
}

/// Spares a reader the copy of a large file, if the scripts only make new tables and drop old ones.
bool lendTables(Connection& reader, Migrations missing) {
  constexpr std::string_view kCreate = "CREATE TABLE ";
  std::string lending;
  for (const char* script : missing) {
    for (const std::string& statement : split(script, ";")) {
      if (statement.starts_with(kCreate)) {
        lending += "CREATE TEMP TABLE " + statement.substr(kCreate.size()) + ";";
      } else if (statement.starts_with("INSERT INTO ")) {
        lending += statement + ";";
      } else if (!statement.starts_with("DROP TABLE ")) {
        return false;
      }
    }
  }
  reader.runScript("PRAGMA query_only = OFF;" + lending + "PRAGMA query_only = ON");
  return true;
}

}  // namespace

Migrations migrations() { return kMigrations; }

bool isSqliteFile(const std::string& path) { return headerOf(path).starts_with(kSqliteMagic); }

void requireIntact(Connection& connection) {
  connection.query("PRAGMA quick_check(1)", {}, [&](const SqlRow& row) {
    const std::vector<std::string> lines = split(row.text(0), "\n");
    require(lines == std::vector<std::string>{"ok"}, ErrorKind::Damaged,
            "{}: the database is damaged ({}); restore it from a copy, or tune into a new file",
            connection.path(), lines.empty() ? "" : printable(lines.back()));
  });
}

Connection openDatabase(const std::string& path, bool writable, Migrations steps) {
  (writable ? requireWritable : requireFile)(path);
  if (writable) requireSharedLocks(path);
  checkHeader(path);
  Connection connection(path, writable);
  size_t version = 0;
  connection.snapshot([&] { version = checkedVersion(connection, steps); });
  require(writable || version > 0, "{}: the database is empty; fill it with hone tune", path);
  if (writable || std::filesystem::file_size(path) <= kMostBytesChecked) requireIntact(connection);
  if (version == steps.size()) return connection;
  if (!writable && lendTables(connection, steps.subspan(version))) return connection;
  if (!writable) connection = connection.temporaryCopy();
  migrate(connection, steps);
  return connection;
}

}  // namespace hone
