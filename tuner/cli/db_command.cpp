#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "database/database.h"
#include "tuner/cli/commands.h"

namespace hone::cli {

void printStats(const StatsFlags& flags) {
  const DatabaseStats stats = Database(flags.database, Database::Mode::Read).stats();
  if (flags.json) {
    const nlohmann::ordered_json json{{"records", stats.records},
                                      {"workloads", stats.workloads},
                                      {"targets", stats.targets},
                                      {"outcomes", stats.outcomes}};
    fmt::print("{}\n", json.dump());
    return;
  }
  fmt::print("{} records of {} workloads on {} targets\n", stats.records, stats.workloads,
             stats.targets);
  for (const auto& [outcome, records] : stats.outcomes) fmt::print("  {}: {}\n", outcome, records);
}

}  // namespace hone::cli
