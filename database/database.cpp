#include "database/database.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "compiler/codegen/object.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "database/schema.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, 5> kOutcomeNames{"timed", "rejected", "crashed", "timed_out",
                                                        "wrong"};

constexpr const char* kTargetId =
    "SELECT id FROM targets WHERE triple = ? AND cpu = ? AND features = ? AND cores = ?";

std::vector<SqlValue> identityOf(const Target& target) {
  return {target.triple, target.cpu, join(target.features, ","), int64_t{target.cores}};
}

std::vector<SqlValue> identityOf(const Target& target, const std::string& workloadKey) {
  std::vector<SqlValue> values = identityOf(target);
  values.emplace_back(workloadKey);
  return values;
}

std::string trialsOfOneTask() {
  return fmt::format(
      "FROM trials INDEXED BY trials_by_rank WHERE target = ({}) "
      "AND workload = (SELECT id FROM workloads WHERE key = ?)",
      kTargetId);
}

std::string checkedPath(const std::string& path, Database::Mode mode) {
  (mode == Database::Mode::Read ? requireFile : requireWritable)(path);
  return path;
}

std::string hostName() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

std::string printSamples(const std::vector<double>& samples) {
  return fmt::format("[{:.6g}]", fmt::join(samples, ","));
}

std::vector<double> parseSamples(const std::string& text) {
  std::vector<double> samples;
  for (const std::string& number : split(text, "[, ]"))
    samples.push_back(std::strtod(number.c_str(), nullptr));
  return samples;
}

Outcome parseOutcome(const std::string& name) {
  const auto* found = std::ranges::find(kOutcomeNames, name);
  return found == kOutcomeNames.end() ? Outcome::Rejected
                                      : static_cast<Outcome>(found - kOutcomeNames.begin());
}

}  // namespace

std::string_view nameOf(Outcome outcome) { return kOutcomeNames.at(static_cast<size_t>(outcome)); }

Database::Database(const std::string& path, Mode mode)
    : connection_(checkedPath(path, mode), mode == Mode::Write) {
  openSchema(connection_, mode == Mode::Write);
}

void Database::add(const Workload& workload, const Target& target, std::vector<Trial>& trials) {
  const std::string host = hostName();
  connection_.transaction([&] {
    connection_.query(
        "INSERT OR IGNORE INTO workloads (key, structure_key, anchor_key, text, flops) VALUES (?, "
        "?, ?, ?, ?)",
        {workload.key, workload.structureKey, workload.anchorKey, workload.text, workload.flops});
    connection_.query(
        "INSERT OR IGNORE INTO targets (triple, cpu, features, cores) VALUES (?, ?, ?, ?)",
        identityOf(target));
    const int64_t workloadId =
        connection_.queryInteger("SELECT id FROM workloads WHERE key = ?", {workload.key});
    const int64_t targetId = connection_.queryInteger(kTargetId, identityOf(target));
    for (Trial& trial : trials) {
      const bool timed = trial.outcome == Outcome::Timed;
      trial.id = connection_.queryInteger(
          "INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, strftime('%s'), ?, ?, "
          "?) "
          "RETURNING id",
          {workloadId, targetId, trial.trace, trial.codeHash, std::string(nameOf(trial.outcome)),
           trial.detail, timed ? SqlValue(trial.seconds) : SqlValue(), printSamples(trial.samples),
           printSamples(trial.incumbentSamples), int64_t{timed && trial.confirmed ? 1 : 0}, host,
           std::string(HONE_VERSION), int64_t{kCodegenVersion}, trial.features});
    }
  });
}

void Database::revoke(int64_t id, const std::string& reason) {
  connection_.query("UPDATE trials SET confirmed = 0, detail = ? WHERE id = ?",
                    {"revoked: " + reason, id});
}

std::vector<Trial> Database::select(const std::string& workloadKey, const Target& target,
                                    const std::string& rest) {
  std::vector<Trial> trials;
  connection_.query(
      fmt::format("SELECT id, trace, code_hash, outcome, detail, seconds, samples, "
                  "incumbent_samples, confirmed "
                  "{} {}",
                  trialsOfOneTask(), rest),
      identityOf(target, workloadKey), [&](const SqlRow& row) {
        trials.push_back({row.integer(0), row.text(1), row.text(2), parseOutcome(row.text(3)),
                          row.text(4), row.real(5), parseSamples(row.text(6)),
                          parseSamples(row.text(7)), row.integer(8) != 0});
      });
  return trials;
}

std::vector<Trial> Database::best(const std::string& workloadKey, const Target& target, int limit) {
  return select(
      workloadKey, target,
      fmt::format(
          "AND confirmed = 1 AND seconds > 0 AND outcome = 'timed' ORDER BY seconds LIMIT {}",
          limit));
}

std::vector<Trial> Database::history(const std::string& workloadKey, const Target& target) {
  return select(workloadKey, target, "ORDER BY id");
}

int64_t Database::trialCount(const std::string& workloadKey, const Target& target) {
  return connection_.queryInteger("SELECT count(*) " + trialsOfOneTask(),
                                  identityOf(target, workloadKey));
}

std::vector<StoredSample> Database::recentSamples(const Target& target, int limit) {
  std::vector<StoredSample> samples;
  connection_.query(
      fmt::format("SELECT (SELECT key FROM workloads WHERE id = workload), features, seconds "
                  "FROM trials NOT INDEXED WHERE target = ({}) AND outcome = 'timed' "
                  "AND codegen_version = {} ORDER BY id DESC LIMIT {}",
                  kTargetId, kCodegenVersion, limit),
      identityOf(target),
      [&](const SqlRow& row) { samples.push_back({row.text(0), row.text(1), row.real(2)}); });
  std::ranges::reverse(samples);
  return samples;
}

std::vector<SimilarTrace> Database::similar(const Workload& workload, const Target& target,
                                            int limit) {
  std::vector<SqlValue> parameters = identityOf(target, workload.key);
  parameters.insert(parameters.end(), {workload.anchorKey, workload.flops, int64_t{limit}});
  std::vector<SimilarTrace> found;
  connection_.query(
      fmt::format("SELECT (SELECT trace FROM trials WHERE workload = w.id AND target = ({}) "
                  "        AND confirmed = 1 ORDER BY seconds LIMIT 1) AS best, "
                  "  anchor_key = ?6 AND ?6 != '' AS same_anchor "
                  "FROM workloads w WHERE key != ?5 AND best IS NOT NULL "
                  "ORDER BY same_anchor DESC, abs(flops - ?7), key LIMIT ?8",
                  kTargetId),
      parameters, [&](const SqlRow& row) { found.push_back({row.text(0), row.integer(1) != 0}); });
  return found;
}

std::vector<Neighbour> Database::neighbours(const Workload& workload) {
  std::vector<Neighbour> found;
  connection_.query(
      "SELECT w.key, w.structure_key, t.triple, t.cpu, t.features, t.cores, "
      "  (SELECT max(confirmed) FROM trials WHERE workload = w.id AND target = t.id) AS won "
      "FROM workloads w, targets t "
      "WHERE (w.structure_key = ?1 OR (w.anchor_key = ?2 AND ?2 != '')) AND won IS NOT NULL",
      {workload.structureKey, workload.anchorKey}, [&](const SqlRow& row) {
        Target target{row.text(2), row.text(3), split(row.text(4), ","),
                      static_cast<int>(row.integer(5))};
        found.push_back({row.text(0), row.text(1), std::move(target), row.integer(6) != 0});
      });
  return found;
}

DatabaseStats Database::stats() {
  DatabaseStats stats{.workloads = connection_.queryInteger("SELECT count(*) FROM workloads"),
                      .targets = connection_.queryInteger("SELECT count(*) FROM targets")};
  connection_.query(
      "SELECT outcome, count(*) FROM trials GROUP BY outcome", {}, [&](const SqlRow& row) {
        stats.outcomes[std::string(nameOf(parseOutcome(row.text(0))))] += row.integer(1);
        stats.records += row.integer(1);
      });
  return stats;
}

}  // namespace hone
