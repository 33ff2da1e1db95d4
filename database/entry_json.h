#pragma once

#include "compiler/support/json.h"
#include "database/records.h"

namespace hone {

/// An object whose "type" is workload, trial, seed, job, front or grouping. docs/database.md lists
/// the fields.
Json toJson(const Entry& entry);

/// Fails with what is missing or mistyped.
Entry entryFromJson(const Json& json);

}  // namespace hone
