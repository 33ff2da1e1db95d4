#pragma once

#include <span>

#include "database/sqlite.h"

namespace hone {

/// Script N takes a database from version N to N + 1, so the first makes the tables. A new file
/// goes through them all. A released script never changes.
using Migrations = std::span<const char* const>;

Migrations migrations();

/// Whether the file starts as SQLite's do.
bool isSqliteFile(const std::string& path);

/// Opens a tuning database at the latest version. A writer creates or migrates the file; a reader
/// leaves it as it is. A foreign, newer or damaged file is refused untouched.
Connection openDatabase(const std::string& path, bool writable, Migrations steps = migrations());

/// Reads every page, and fails if one is damaged.
void requireIntact(Connection& connection);

}  // namespace hone
