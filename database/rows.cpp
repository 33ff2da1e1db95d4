#include "database/rows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cmath>

#include "compiler/support/text.h"

namespace hone::rows {
namespace {

std::string printSamples(const std::vector<double>& samples) {
  return fmt::format("[{:.6g}]", fmt::join(samples, ","));
}

std::vector<double> parseSamples(const std::string& text) {
  std::vector<double> samples;
  for (const std::string& word : split(text, "[, ]")) {
    double sample = 0;
    std::from_chars(word.data(), word.data() + word.size(), sample);
    samples.push_back(std::isfinite(sample) ? sample : 0);
  }
  return samples;
}

}  // namespace

Workload workloadFrom(const SqlRow& row) {
  return {row.text(0), row.text(1), row.text(2), row.text(3), row.text(4), row.real(5)};
}

Target targetFrom(const SqlRow& row, int first) {
  return {row.text(first), row.text(first + 1), split(row.text(first + 2), ","),
          static_cast<int>(row.integer(first + 3))};
}

std::vector<SqlValue> valuesOf(const Target& target) {
  return {target.triple, target.cpu, join(target.features, ","), int64_t{target.cores}};
}

Trial trialFrom(const SqlRow& row) {
  return {.id = row.text(0),
          .trace = row.text(14),
          .codeHash = row.text(13),
          .outcome = parseOutcome(row.text(1)),
          .detail = row.text(2),
          .seconds = row.real(3),
          .speedup = row.real(4),
          .samples = parseSamples(row.text(15)),
          .incumbentSamples = parseSamples(row.text(16)),
          .confirmed = row.integer(5) == 1,
          .revoked = row.text(6),
          .features = row.text(17),
          .origin = row.text(7),
          .job = row.text(8),
          .provenance = {row.text(9), row.real(10), row.text(11), row.integer(12)}};
}

std::vector<SqlValue> valuesOf(const Trial& trial, const std::string& id) {
  const Provenance& made = trial.provenance;
  return {id,
          std::string(nameOf(trial.outcome)),
          trial.detail,
          trial.seconds,
          trial.speedup,
          int64_t{trial.confirmed ? 1 : 0},
          trial.revoked,
          trial.origin,
          trial.job,
          made.host,
          made.unixTime,
          made.honeVersion,
          made.codegenVersion,
          trial.codeHash,
          trial.trace,
          printSamples(trial.samples),
          printSamples(trial.incumbentSamples),
          trial.features};
}

Seed seedFrom(const SqlRow& row) {
  return {{row.integer(0), row.integer(1), row.integer(2)},
          {row.integer(3), row.integer(4), row.integer(5)},
          row.real(6),
          row.text(7)};
}

std::string ofTask() {
  return fmt::format("target = {} AND workload = (SELECT id FROM workloads WHERE key = ?5)",
                     kTargetId);
}

std::vector<SqlValue> valuesOf(const Target& target, const std::string& workloadKey) {
  std::vector<SqlValue> values = valuesOf(target);
  values.emplace_back(workloadKey);
  return values;
}

}  // namespace hone::rows
