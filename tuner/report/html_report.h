#pragma once

#include "database/database.h"

namespace hone {

/// One page that loads nothing and runs no script.
std::string htmlReport(Database& database);

}  // namespace hone
