#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/workload.h"
#include "compiler/target/target.h"
#include "database/sqlite.h"

namespace hone {

enum class Outcome : uint8_t { Timed, Rejected, Crashed, TimedOut, Wrong };

std::string_view nameOf(Outcome outcome);

/// One measured candidate.
struct Trial {
  int64_t id = 0;  ///< Set by the database.
  std::string trace;
  std::string codeHash;
  Outcome outcome = Outcome::Timed;
  std::string detail;  ///< Why it failed.

  /// The incumbent's `seconds` times the ratio of the interleaved samples, so that the trials of
  /// one workload and target compare although the machine's speed drifts.
  double seconds = 0;
  std::vector<double> samples;
  std::vector<double> incumbentSamples;

  /// Its output was right and it beat the incumbent, or was the first. Only these are applied.
  bool confirmed = false;
  std::string features;  ///< For the cost model. Only recentSamples() reads them back.
};

struct StoredSample {
  std::string workloadKey;
  std::string features;
  double seconds = 0;
};

/// Trials that resemble what a look-up wanted, to explain why it found nothing.
struct Neighbour {
  std::string workloadKey;
  std::string structureKey;
  Target target;
  bool confirmed = false;
};

struct SimilarTrace {
  std::string trace;
  bool sameAnchor = false;
};

struct DatabaseStats {
  int64_t records = 0;
  int64_t workloads = 0;
  int64_t targets = 0;
  std::map<std::string, int64_t> outcomes;
};

class Database {
 public:
  enum class Mode : uint8_t { Read, Write };

  /// Writing creates a missing file; reading fails on one.
  Database(const std::string& path, Mode mode);

  const std::string& path() const { return connection_.path(); }

  /// Stores all the trials or none, and sets their ids.
  void add(const Workload& workload, const Target& target, std::vector<Trial>& trials);

  /// Withdraws a record that failed when it was checked again. The row stays.
  void revoke(int64_t id, const std::string& reason);

  /// The confirmed trials of exactly this workload and target, fastest first.
  std::vector<Trial> best(const std::string& workloadKey, const Target& target, int limit);

  /// Every trial of this workload and target, oldest first.
  std::vector<Trial> history(const std::string& workloadKey, const Target& target);

  int64_t trialCount(const std::string& workloadKey, const Target& target);

  /// The latest timed trials of any workload on this target with this code generator, oldest first.
  std::vector<StoredSample> recentSamples(const Target& target, int limit);

  /// The best traces of other workloads on this target: same anchor first, then nearest in FLOPs.
  std::vector<SimilarTrace> similar(const Workload& workload, const Target& target, int limit);

  /// What is stored for workloads with the same structure or anchor, on any target.
  std::vector<Neighbour> neighbours(const Workload& workload);

  DatabaseStats stats();

 private:
  std::vector<Trial> select(const std::string& workloadKey, const Target& target,
                            const std::string& rest);

  Connection connection_;
};

}  // namespace hone
