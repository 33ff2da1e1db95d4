#pragma once

#include "database/records.h"
#include "database/sqlite.h"

/// How the structures lie in the tables. Each reader takes its columns from the start of a row,
/// unless it is told where they begin.
namespace hone::rows {

constexpr const char* kWorkloadColumns =
    "w.key, w.structure_key, w.anchor_key, w.name, w.text, w.flops";
constexpr int kWorkloadWidth = 6;
Workload workloadFrom(const SqlRow& row);

constexpr const char* kTargetColumns = "t.triple, t.cpu, t.features, t.cores";
constexpr int kTargetWidth = 4;
Target targetFrom(const SqlRow& row, int first);
std::vector<SqlValue> valuesOf(const Target& target);

constexpr const char* kTrialColumns =
    "fingerprint, outcome, detail, seconds, speedup, confirmed, revoked, origin, job, host, "
    "unix_time, hone_version, codegen_version, code_hash, trace, samples, incumbent_samples, "
    "features";
constexpr int kTrialWidth = 18;
Trial trialFrom(const SqlRow& row);
std::vector<SqlValue> valuesOf(const Trial& trial, const std::string& id);

Seed seedFrom(const SqlRow& row);

/// Selects a target's id by its values, as parameters 1 to 4.
constexpr const char* kTargetId =
    "(SELECT id FROM targets WHERE triple = ?1 AND cpu = ?2 AND features = ?3 AND cores = ?4)";

/// The condition for the trials of one task, and its five parameters.
std::string ofTask();
std::vector<SqlValue> valuesOf(const Target& target, const std::string& workloadKey);

/// The trials that can apply, through their index.
constexpr const char* kWinners =
    "FROM trials INDEXED BY winners WHERE confirmed = 1 AND revoked = '' AND speedup > 0";

}  // namespace hone::rows
