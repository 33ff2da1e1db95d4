// Opening and writing. The look-ups are in queries.cpp, and whole-file work in maintenance.cpp.
#include "database/database.h"

#include "compiler/support/text.h"
#include "database/entry_json.h"
#include "database/rows.h"
#include "database/schema.h"

namespace hone {

Database::Database(const std::string& path, Mode mode)
    : connection_(openDatabase(path, mode == Mode::Write)) {}

void Database::add(const Workload& workload, const Target& target, std::vector<Trial>& trials) {
  transaction([&] {
    store(workload);
    for (Trial& trial : trials) {
      if (trial.outcome != Outcome::Timed) {
        trial.seconds = trial.speedup = 0;
        trial.confirmed = false;
      }
      const Record record{workload.key, target, trial};
      trial.id = fingerprintOf(record);
      store(record);
    }
  });
}

bool Database::put(const Entry& entry) {
  return std::visit([&](const auto& value) { return store(value); }, entry);
}

bool Database::store(const Workload& workload) {
  // Texts of one key differ in their scalars alone, so any of them will do.
  return connection_.change(
             "INSERT INTO workloads VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE "
             "SET (structure_key, anchor_key, name, text, flops) = (?2, ?3, ?4, ?5, ?6) "
             "WHERE (?5, ?4, ?6, ?3, ?2) < (text, name, flops, anchor_key, structure_key)",
             {workload.key, workload.structureKey, workload.anchorKey, workload.name, workload.text,
              workload.flops}) > 0;
}

bool Database::store(const Record& record) {
  static const std::string kInsert = fmt::format(
      "INSERT INTO trials ({}, workload, target) VALUES ({}) "
      "ON CONFLICT (workload, target, fingerprint) DO UPDATE SET revoked = excluded.revoked "
      "WHERE excluded.revoked > revoked",
      rows::kTrialColumns, join(std::vector<std::string>(rows::kTrialWidth + 2, "?"), ", "));
  static const std::string kFindTarget = fmt::format("SELECT {}", rows::kTargetId);
  const int64_t workload =
      connection_.queryInteger("SELECT id FROM workloads WHERE key = ?", {record.workloadKey});
  invariant(workload != 0, "a trial is stored before its workload");
  const std::vector<SqlValue> identity = rows::valuesOf(record.target);
  int64_t target = connection_.queryInteger(kFindTarget, identity);
  if (target == 0) {
    target = connection_.queryInteger("INSERT INTO targets VALUES (NULL, ?, ?, ?, ?) RETURNING id",
                                      identity);
  }
  std::vector<SqlValue> values = rows::valuesOf(record.trial, fingerprintOf(record));
  values.insert(values.end(), {workload, target});
  return connection_.change(kInsert, values) > 0;
}

bool Database::store(const Seed& seed) {
  const auto& [problem, tile, slowdown, source] = seed;
  return connection_.change(
             "INSERT INTO seeds VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
             "SET (slowdown, source) = (?7, ?8) WHERE (?7, ?8) < (slowdown, source)",
             {problem.rows, problem.columns, problem.depth, tile.rows, tile.columns, tile.depth,
              slowdown, source}) > 0;
}

bool Database::store(const Job& job) {
  return connection_.change(
             "INSERT INTO jobs VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
             "SET (key, spent_seconds, state) = (?2, ?3, ?4) "
             "WHERE (?3, ?4) > (spent_seconds, state)",
             {job.id, job.key, job.spentSeconds, printJson(toJson(job))}) > 0;
}

bool Database::store(const ParetoFront& front) {
  // Its text is no identity, since a job adds to it, and an export drops the model's folder.
  constexpr std::string_view kSame =
      "FROM recipes WHERE structure_key = ?2 AND CASE WHEN json_valid(state) THEN "
      "json_extract(state, '$.job', '$.unix_time') = json_extract(?3, '$.job', '$.unix_time') END";
  const std::string state = printJson(toJson(front));
  const std::vector<SqlValue> row{stableHash(state), front.keys.structure, state};
  connection_.change(fmt::format("DELETE {} AND json_extract(state, '$.search_seconds') < "
                                 "json_extract(?3, '$.search_seconds')",
                                 kSame),
                     row);
  return connection_.change(
             fmt::format(
                 "INSERT OR IGNORE INTO recipes SELECT ?1, ?2, ?3 WHERE NOT EXISTS (SELECT * {})",
                 kSame),
             row) > 0;
}

void Database::revoke(const std::string& workloadKey, const Target& target, const std::string& id,
                      const std::string& reason) {
  std::vector<SqlValue> values = rows::valuesOf(target, workloadKey);
  values.insert(values.end(), {id, reason});
  connection_.query(
      fmt::format("UPDATE trials SET revoked = ?7 WHERE {} AND fingerprint = ?6", rows::ofTask()),
      values);
}

}  // namespace hone
