// What a Database does with its whole content.
#include <fmt/core.h>

#include "compiler/support/arithmetic.h"
#include "compiler/support/json.h"
#include "database/database.h"
#include "database/rows.h"
#include "database/schema.h"

namespace hone {
namespace {

/// With the trials of the same code on other hosts, without which they would apply there again.
std::string isAmongBest(int limit) {
  return fmt::format(
      "id IN (WITH best AS (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY workload, "
      "target, codegen_version, host ORDER BY speedup DESC, fingerprint) AS place {}) "
      "WHERE place <= {}), "
      "kept AS MATERIALIZED (SELECT workload, target, code_hash, host FROM trials WHERE id IN "
      "best) "
      "SELECT id FROM best UNION ALL "
      "SELECT other.id FROM trials other CROSS JOIN kept USING (workload, target, code_hash) "
      "WHERE other.host != kept.host AND other.code_hash != '' AND NOT other.confirmed)",
      rows::kWinners, limit);
}

}  // namespace

void Database::forEach(const Selection& selection, const std::function<void(const Entry&)>& visit) {
  connection_.snapshot([&] {
    requireIntact(connection_);
    std::map<int64_t, std::string> keys;
    connection_.query(
        fmt::format("SELECT {}, w.id FROM workloads w ORDER BY key", rows::kWorkloadColumns), {},
        [&](const SqlRow& row) {
          keys[row.integer(rows::kWorkloadWidth)] = row.text(0);
          visit(rows::workloadFrom(row));
        });
    std::map<int64_t, Target> targets;
    connection_.query(
        fmt::format("SELECT t.id, {} FROM targets t", rows::kTargetColumns), {},
        [&](const SqlRow& row) { targets[row.integer(0)] = rows::targetFrom(row, 1); });

    const auto visitRow = [&](const SqlRow& row) {
      const auto key = keys.find(row.integer(rows::kTrialWidth));
      const auto target = targets.find(row.integer(rows::kTrialWidth + 1));
      if (key != keys.end() && target != targets.end())
        visit(Record{key->second, target->second, rows::trialFrom(row)});
    };
    const std::string select =
        fmt::format("SELECT {}, workload, target FROM trials WHERE", rows::kTrialColumns);
    if (selection.best > 0) {
      connection_.query(
          fmt::format("{} {} ORDER BY fingerprint", select, isAmongBest(selection.best)), {},
          visitRow);
    } else if (selection.sorted) {
      for (const StoredTask& task : tasks()) {
        connection_.query(fmt::format("{} {} ORDER BY fingerprint", select, rows::ofTask()),
                          rows::valuesOf(task.target, task.workload.key), visitRow);
      }
    } else {
      connection_.query(select + " true ORDER BY id", {}, visitRow);
    }

    connection_.query("SELECT * FROM seeds ORDER BY 1, 2, 3, 4, 5, 6", {},
                      [&](const SqlRow& row) { visit(rows::seedFrom(row)); });
    for (const std::string& id : roundingsInUse()) {
      connection_.query(
          "SELECT part, bytes FROM roundings WHERE id = ? ORDER BY part", {id},
          [&](const SqlRow& row) { visit(RoundingPart{id, row.integer(0), row.text(1)}); });
    }
    for (const ParetoFront& front : fronts()) visit(front);
    if (selection.best > 0) return;
    for (const Job& job : jobs()) visit(job);
  });
}

int64_t Database::prune(int keep, bool dryRun) {
  const std::string surplus =
      fmt::format("FROM trials WHERE revoked = '' AND NOT {}", isAmongBest(keep));
  if (dryRun) return connection_.queryInteger("SELECT count(*) " + surplus);
  const int64_t deleted = connection_.change("DELETE " + surplus, {});
  int64_t unused = 0;
  transaction([&] {
    unused =
        connection_.change("DELETE FROM roundings WHERE id NOT IN (SELECT value FROM json_each(?))",
                           {printJson(roundingsInUse())});
  });
  if (deleted + unused > 0) connection_.runScript("VACUUM");
  return deleted;
}

std::vector<std::string> Database::structuralProblems() {
  std::vector<std::string> problems;
  connection_.snapshot([&] {
    connection_.query("PRAGMA integrity_check", {}, [&](const SqlRow& row) {
      if (row.text(0) != "ok") problems.push_back(row.text(0));
    });
    const int64_t orphans =
        connection_.queryInteger("SELECT count(*) FROM pragma_foreign_key_check('trials')");
    if (orphans > 0)
      problems.push_back(fmt::format("{} trials lack a workload or target", orphans));
    const auto noteUnread = [&](const std::string& table, int read) {
      const int64_t unread = connection_.queryInteger("SELECT count(*) FROM " + table) - read;
      if (unread > 0) problems.push_back(fmt::format("{} {} cannot be read", unread, table));
    };
    noteUnread("jobs", count(jobs()));
    noteUnread("recipes", count(fronts()));
    const auto lost = std::ranges::count_if(
        roundingsInUse(), [&](const std::string& id) { return !hasRounding(id); });
    if (lost > 0)
      problems.push_back(fmt::format("{} roundings of weights are missing or damaged", lost));
  });
  return problems;
}

}  // namespace hone
