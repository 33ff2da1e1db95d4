// The look-ups of a Database.
#include "compiler/support/result.h"
#include "database/database.h"
#include "database/entry_json.h"
#include "database/rows.h"

namespace hone {
namespace {

constexpr const char* kIsFromHome = "codegen_version = ?6 AND host = ?7";

/// A row that cannot be read costs no record. `hone db check` reports it.
template <class State>
std::vector<State> statesOf(Connection& connection, const std::string& query,
                            const std::string& key) {
  std::vector<State> found;
  connection.query(query, {key}, [&](const SqlRow& row) {
    Result<Entry> entry = attempt([&] { return entryFromJson(parseJson(row.text(0))); });
    if (const State* state = entry ? std::get_if<State>(&*entry) : nullptr) found.push_back(*state);
  });
  return found;
}

}  // namespace

std::vector<Trial> Database::best(const std::string& workloadKey, const Target& target, int limit) {
  // Only a foreign winner that would come first is looked for among the home host's trials.
  const std::string isOverruled = fmt::format(
      "codegen_version = ?6 AND host != ?7 AND speedup > (SELECT max(speedup) {0} AND {1} AND {2}) "
      "AND (code_hash IN (SELECT code_hash {3} AND code_hash != '') OR trace IN (SELECT trace "
      "{3}))",
      rows::kWinners, rows::ofTask(), kIsFromHome,
      fmt::format("FROM trials WHERE {} AND {} AND outcome != 'rejected'", rows::ofTask(),
                  kIsFromHome));
  return winners(workloadKey, target, "true",
                 fmt::format("codegen_version = ?6 DESC, codegen_version DESC, "
                             "CASE WHEN {} THEN 1 ELSE 0 END, speedup DESC, host = ?7 DESC",
                             isOverruled),
                 limit);
}

std::vector<Trial> Database::bestFromHome(const std::string& workloadKey, const Target& target,
                                          int limit) {
  return winners(workloadKey, target, kIsFromHome, "speedup DESC", limit);
}

std::vector<Trial> Database::winners(const std::string& workloadKey, const Target& target,
                                     const std::string& condition, const std::string& order,
                                     int limit) {
  std::vector<SqlValue> values = rows::valuesOf(target, workloadKey);
  values.insert(values.end(), {Provenance::now().codegenVersion, homeHost_, int64_t{limit}});
  std::vector<Trial> trials;
  // The outer query ranks within the index, so only the chosen rows are read.
  connection_.query(
      fmt::format("SELECT id {} AND {} AND {} ORDER BY {}, fingerprint LIMIT ?8", rows::kWinners,
                  rows::ofTask(), condition, order),
      values, [&](const SqlRow& chosen) {
        connection_.query(
            fmt::format("SELECT {} FROM trials WHERE id = ? AND outcome = 'timed' AND seconds > 0",
                        rows::kTrialColumns),
            {chosen.integer(0)},
            [&](const SqlRow& row) { trials.push_back(rows::trialFrom(row)); });
      });
  return trials;
}

void Database::forEachTrial(const std::string& workloadKey, const Target& target,
                            const std::function<void(const Trial&)>& visit) {
  connection_.query(
      fmt::format("SELECT {} FROM trials WHERE {}", rows::kTrialColumns, rows::ofTask()),
      rows::valuesOf(target, workloadKey), [&](const SqlRow& row) { visit(rows::trialFrom(row)); });
}

std::vector<Tally> Database::tally(const std::string& workloadKey, const Target& target,
                                   const std::string& jobId) {
  std::vector<SqlValue> values = rows::valuesOf(target, workloadKey);
  values.emplace_back(jobId);
  std::vector<Tally> tallies;
  connection_.query(fmt::format("SELECT outcome, count(*), max(detail) FROM trials "
                                "WHERE {} AND ?6 IN ('', job) GROUP BY outcome",
                                rows::ofTask()),
                    values, [&](const SqlRow& row) {
                      tallies.push_back({parseOutcome(row.text(0)), row.integer(1), row.text(2)});
                    });
  return tallies;
}

std::vector<Record> Database::recent(const Target& target, int limit) {
  std::vector<SqlValue> values = rows::valuesOf(target);
  values.insert(values.end(), {Provenance::now().codegenVersion, int64_t{limit}});
  std::vector<Record> records;
  connection_.query(
      fmt::format("SELECT {}, (SELECT key FROM workloads WHERE id = workload) "
                  "FROM trials NOT INDEXED WHERE target = {} AND outcome = 'timed' "
                  "AND codegen_version = ?5 ORDER BY id DESC LIMIT ?6",
                  rows::kTrialColumns, rows::kTargetId),
      values, [&](const SqlRow& row) {
        records.push_back({row.text(rows::kTrialWidth), target, rows::trialFrom(row)});
      });
  std::ranges::reverse(records);
  return records;
}

std::vector<SimilarTrace> Database::similar(const Workload& workload, const Target& target,
                                            int limit) {
  std::vector<SqlValue> values = rows::valuesOf(target, workload.key);
  values.insert(values.end(), {workload.anchorKey, workload.flops, int64_t{limit}});
  std::vector<SimilarTrace> found;
  connection_.query(
      fmt::format("SELECT key, anchor_key = ?6 AND ?6 != '' AS same_anchor FROM workloads w "
                  "WHERE key != ?5 AND EXISTS (SELECT 1 {} AND workload = w.id AND target = {}) "
                  "ORDER BY same_anchor DESC, abs(flops - ?7), key LIMIT ?8",
                  rows::kWinners, rows::kTargetId),
      values, [&](const SqlRow& row) {
        for (const Trial& trial : best(row.text(0), target, 1))
          found.push_back({trial.trace, row.integer(1) != 0});
      });
  return found;
}

std::optional<Workload> Database::workload(const std::string& key) {
  std::optional<Workload> found;
  connection_.query(fmt::format("SELECT {} FROM workloads w WHERE key = ?", rows::kWorkloadColumns),
                    {key}, [&](const SqlRow& row) { found = rows::workloadFrom(row); });
  return found;
}

std::vector<StoredTask> Database::tasksLike(const Workload& workload) {
  return tasksWhere("(w.key = ? OR structure_key = ? OR name = ? OR anchor_key = nullif(?, ''))",
                    {workload.key, workload.structureKey, workload.name, workload.anchorKey});
}

std::vector<StoredTask> Database::tasksWhere(std::string_view condition,
                                             const std::vector<SqlValue>& values) {
  std::vector<StoredTask> found;
  connection_.query(
      fmt::format("SELECT {0}, {1}, EXISTS (SELECT 1 {2} AND {3}) FROM workloads w, targets t "
                  "WHERE {4} AND EXISTS (SELECT 1 FROM trials WHERE {3}) ORDER BY w.key, {1}",
                  rows::kWorkloadColumns, rows::kTargetColumns, rows::kWinners,
                  "workload = w.id AND target = t.id", condition),
      values, [&](const SqlRow& row) {
        found.push_back({rows::workloadFrom(row), rows::targetFrom(row, rows::kWorkloadWidth),
                         row.integer(rows::kWorkloadWidth + rows::kTargetWidth) != 0});
      });
  return found;
}

std::vector<Seed> Database::seeds(const Product& problem, int limit) {
  std::vector<Seed> found;
  connection_.query(
      "SELECT * FROM seeds WHERE (problem_rows, problem_columns, problem_depth) = (?, ?, ?) "
      "ORDER BY slowdown, tile_rows, tile_columns, tile_depth LIMIT ?",
      {problem.rows, problem.columns, problem.depth, int64_t{limit}},
      [&](const SqlRow& row) { found.push_back(rows::seedFrom(row)); });
  return found;
}

std::vector<Job> Database::jobs(const std::string& key) {
  std::vector<Job> found =
      statesOf<Job>(connection_, "SELECT state FROM jobs WHERE ? IN ('', key) ORDER BY id", key);
  std::ranges::stable_sort(found, {}, &Job::started);
  return found;
}

std::vector<ParetoFront> Database::fronts(const std::string& structureKey) {
  std::vector<ParetoFront> found = statesOf<ParetoFront>(
      connection_, "SELECT state FROM recipes WHERE ? IN ('', structure_key) ORDER BY id",
      structureKey);
  std::ranges::stable_sort(found, std::greater(), &ParetoFront::unixTime);
  return found;
}

DatabaseStats Database::stats() {
  DatabaseStats stats;
  connection_.snapshot([&] {
    const auto rowsIn = [&](std::string_view table) {
      return connection_.queryInteger(fmt::format("SELECT count(*) FROM {}", table));
    };
    stats = {.winners = connection_.queryInteger(fmt::format("SELECT count(*) {}", rows::kWinners)),
             .seeds = rowsIn("seeds"),
             .workloads = rowsIn("workloads"),
             .targets = rowsIn("targets"),
             .jobs = rowsIn("jobs"),
             .fronts = std::ranges::count_if(fronts(), &ParetoFront::hasBudget)};
    connection_.query("SELECT outcome, host FROM trials", {}, [&](const SqlRow& row) {
      ++stats.outcomes[std::string(nameOf(parseOutcome(row.text(0))))];
      ++stats.hosts[row.text(1)];
      ++stats.trials;
    });
  });
  return stats;
}

}  // namespace hone
