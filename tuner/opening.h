#pragma once

#include "database/database.h"
#include "extract/tasks.h"
#include "tuner/measurer.h"

namespace hone {

struct StartOptions {
  bool afresh = false;  ///< Takes every record for one from elsewhere.
  bool withSeeds = true;
};

/// What was good elsewhere, and has not been measured on the home host: a winner of another host,
/// code generator or target, or a seed.
struct Lead {
  Candidate candidate;
  std::string origin;
  std::string recordId;  ///< Of a record of this target, which a wrong result revokes.
};

/// A stored record that cannot be the incumbent.
struct Refusal {
  std::string recordId;
  std::string problem;
  bool isWrong = false;  ///< A time limit, a memory cap or an older hone says nothing against it.
};

/// What a database gives the search for one task to start from.
struct Opening {
  std::vector<Trial> ownRecords;  ///< The home host's winners, the best first.
  std::vector<Lead> leads;
  std::vector<Refusal> refusals;
};

/// `onKnown` sees each stored trial that need not be proposed again. `standard` is the default
/// candidate of `space`.
Opening openTask(Database& database, const Task& task, const SearchSpace& space,
                 const Candidate& standard, const StartOptions& options,
                 const std::function<void(const Trial&)>& onKnown);

/// Makes the first of `records` that is right the incumbent, and returns it. Adds those before it
/// to `refusals`.
std::optional<Trial> adoptFirstValid(const std::vector<Trial>& records, const SearchSpace& space,
                                     const Candidate& standard, Measurer& measurer,
                                     std::vector<Refusal>& refusals);

/// Revokes the wrong ones, and returns a warning for each.
std::vector<std::string> settle(const std::vector<Refusal>& refusals, Database& database,
                                const Workload& workload, const Target& target);

/// Removes and returns the first `limit`.
std::vector<Lead> takeLeads(std::vector<Lead>& leads, int limit);

/// Gives each trial its lead's origin. If `referenceHolds`, a wrong result revokes the lead's
/// record.
void creditLeads(const std::vector<Lead>& leads, std::vector<Trial>& trials, bool referenceHolds,
                 Database& database, const Workload& workload, const Target& target);

}  // namespace hone
