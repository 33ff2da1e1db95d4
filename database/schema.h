#pragma once

#include "database/sqlite.h"

namespace hone {

constexpr int64_t kApplicationId = 0x686f6e65;  // "hone"
constexpr int64_t kSchemaVersion = 1;

/// Creates the tables in an empty file if `mayCreate`. Refuses a foreign or newer file untouched.
void openSchema(Connection& connection, bool mayCreate);

}  // namespace hone
