#include "database/schema.h"

#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr const char* kTables = R"(
CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  structure_key TEXT NOT NULL,
  anchor_key TEXT NOT NULL,
  text TEXT NOT NULL,
  flops REAL NOT NULL
);
CREATE INDEX workloads_by_structure ON workloads (structure_key);
CREATE INDEX workloads_by_anchor ON workloads (anchor_key);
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
  trace TEXT NOT NULL,
  code_hash TEXT NOT NULL,
  outcome TEXT NOT NULL,
  detail TEXT NOT NULL,
  seconds REAL,
  samples TEXT NOT NULL,
  incumbent_samples TEXT NOT NULL,
  confirmed INTEGER NOT NULL,
  host TEXT NOT NULL,
  unix_time INTEGER NOT NULL,
  hone_version TEXT NOT NULL,
  codegen_version INTEGER NOT NULL,
  features TEXT NOT NULL
);
CREATE INDEX trials_by_rank ON trials (workload, target, confirmed, seconds);
)";

bool isBlank(Connection& connection) {
  return connection.queryInteger("PRAGMA application_id") == 0 &&
         connection.queryInteger("SELECT count(*) FROM sqlite_schema") == 0;
}

}  // namespace

void openSchema(Connection& connection, bool mayCreate) {
  if (isBlank(connection)) {
    require(mayCreate, "{}: the database is empty; fill it with hone tune", connection.path());
    connection.transaction([&] {
      if (!isBlank(connection)) return;  // Another process was quicker.
      connection.runScript(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {};",
                                       kTables, kApplicationId, kSchemaVersion));
    });
  }
  require(connection.queryInteger("PRAGMA application_id") == kApplicationId,
          "{}: this SQLite file belongs to another program; name a database that hone tune wrote",
          connection.path());
  const int64_t version = connection.queryInteger("PRAGMA user_version");
  require(version == kSchemaVersion,
          "{}: its schema is version {}, and this hone reads {}; upgrade hone", connection.path(),
          version, kSchemaVersion);
}

}  // namespace hone
