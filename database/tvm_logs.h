#pragma once

#include <optional>

#include "compiler/support/json.h"
#include "database/records.h"

namespace hone {

/// One line of a log of AutoTVM, Ansor or MetaSchedule. docs/tvmc.md has the mapping.
struct TvmRecord {
  std::string_view tuner;
  std::string skipped;  ///< Why it gives no seed; if empty, the rest is set.
  Product problem;
  Product tile;
  double seconds = 0;
};

/// Nothing if the line is in none of the three formats.
std::optional<TvmRecord> readTvmRecord(const Json& line);

}  // namespace hone
