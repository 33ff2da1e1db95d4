#pragma once

#include "database/database.h"

namespace hone {

/// What became of one file's records, which are its trials and seeds.
struct ImportResult {
  std::string path;
  std::string format;  ///< hone, JSON Lines, AutoTVM, Ansor or MetaSchedule; empty if unknown.
  int64_t read = 0;
  int64_t added = 0;                       ///< The others were there already, or repeat a tile.
  std::map<std::string, int64_t> skipped;  ///< Lines, by reason.
};

/// Adds databases, exports, TVM logs and folders of logs to the database at `destination`: all of
/// them or none. Of a database, it takes what `selection` says.
std::vector<ImportResult> importFiles(const std::vector<std::string>& sources,
                                      const std::string& destination,
                                      const Selection& selection = {});

/// These replace `path` in one step, and return the number of records.
int64_t exportSnapshot(Database& database, int best, const std::string& path);
int64_t exportJsonLines(Database& database, int best, const std::string& path);

}  // namespace hone
