#pragma once

#include <map>
#include <optional>
#include <set>

#include "database/records.h"
#include "database/sqlite.h"

namespace hone {

/// A workload and a target that have trials.
struct StoredTask {
  Workload workload;
  Target target;
  bool hasWinner = false;
};

struct SimilarTrace {
  std::string trace;
  bool sameAnchor = false;
};

/// The trials of one task that ended alike.
struct Tally {
  Outcome outcome = Outcome::Timed;
  int64_t trials = 0;
  std::string example;  ///< The detail of one of them.
};

struct DatabaseStats {
  int64_t trials = 0;
  int64_t winners = 0;
  int64_t seeds = 0;
  int64_t workloads = 0;
  int64_t targets = 0;
  int64_t jobs = 0;
  int64_t fronts = 0;
  std::map<std::string, int64_t> outcomes;
  std::map<std::string, int64_t> hosts;
};

/// Which entries to read, and in what order.
struct Selection {
  /// If above 0, no jobs, and only this many winners of each task, host and code generator, and
  /// the trials in which other hosts measured the same code.
  int best = 0;
  /// In an order that depends on the content alone. Otherwise as they were stored.
  bool sorted = false;
};

class Database {
 public:
  enum class Mode : uint8_t { Read, Write };

  /// A limit that leaves nothing out.
  static constexpr int kAll = -1;

  /// Writing creates a missing file; reading fails on one.
  Database(const std::string& path, Mode mode);

  const std::string& path() const { return connection_.path(); }

  /// Whose measurements overrule others': this machine's, unless a job measures on another.
  const std::string& homeHost() const { return homeHost_; }
  void setHomeHost(std::string host) { homeHost_ = std::move(host); }
  bool isFromHome(const Trial& trial) const { return trial.provenance.isFrom(homeHost_); }

  void transaction(const std::function<void()>& writes) { connection_.transaction(writes); }

  /// Enlarges the cache to 64 MiB, which holds the indices of a million trials.
  void expectManyWrites() { connection_.runScript("PRAGMA cache_size = -65536"); }

  /// Stores all the trials or none, and sets their ids.
  void add(const Workload& workload, const Target& target, std::vector<Trial>& trials);

  /// Returns whether that changed anything. The content does not depend on the order of the calls:
  /// a revocation, a better seed and a later state of a job or a front each win.
  bool put(const Entry& entry);

  /// Withdraws a winner. Its row stays, so that no merge brings it back.
  void revoke(const std::string& workloadKey, const Target& target, const std::string& id,
              const std::string& reason);

  /// The winners of exactly this workload and target: this code generator's before older ones',
  /// and then by speed-up. The home host's own trial of a schedule overrules another's winner.
  std::vector<Trial> best(const std::string& workloadKey, const Target& target, int limit);

  /// Only those that this code generator measured on the home host.
  std::vector<Trial> bestFromHome(const std::string& workloadKey, const Target& target, int limit);

  /// Every trial of this workload and target, in no order.
  void forEachTrial(const std::string& workloadKey, const Target& target,
                    const std::function<void(const Trial&)>& visit);

  /// Of one job, or of all if `jobId` is empty.
  std::vector<Tally> tally(const std::string& workloadKey, const Target& target,
                           const std::string& jobId = "");

  /// The latest timed trials of any workload on this target with this code generator, oldest first.
  std::vector<Record> recent(const Target& target, int limit);

  /// The best traces of other workloads on this target: same anchor first, then nearest in FLOPs.
  std::vector<SimilarTrace> similar(const Workload& workload, const Target& target, int limit);

  std::optional<Workload> workload(const std::string& key);

  /// Sorted by key and target.
  std::vector<StoredTask> tasks() { return tasksWhere("true", {}); }
  /// Those that share one of the workload's keys, or its name.
  std::vector<StoredTask> tasksLike(const Workload& workload);

  /// The most promising first.
  std::vector<Seed> seeds(const Product& problem, int limit);

  /// In the order of their start. All of them, or those with one key.
  std::vector<Job> jobs(const std::string& key = "");

  /// The latest first. All of them, or those of one structure of model.
  std::vector<ParetoFront> fronts(const std::string& structureKey = "");

  /// Stores the corrections of some weights, and returns their id.
  std::string addRounding(std::string_view corrections);
  bool hasRounding(const std::string& id);
  /// Fails if they are missing or damaged.
  std::string rounding(const std::string& id);

  DatabaseStats stats();

  /// Reads one state of the file, in bounded memory. Fails first if the file is damaged.
  void forEach(const Selection& selection, const std::function<void(const Entry&)>& visit);

  /// Deletes the trials that are neither revoked nor in `Selection{keep}`; returns their number.
  /// The roundings that no plan takes go too.
  int64_t prune(int keep, bool dryRun);

  /// What SQLite finds wrong with the pages, the indices and the references.
  std::vector<std::string> structuralProblems();

 private:
  std::vector<Trial> winners(const std::string& workloadKey, const Target& target,
                             const std::string& condition, const std::string& order, int limit);
  std::vector<StoredTask> tasksWhere(std::string_view condition,
                                     const std::vector<SqlValue>& values);

  bool store(const Workload& workload);
  bool store(const Record& record);
  bool store(const Seed& seed);
  bool store(const Job& job);
  bool store(const ParetoFront& front);
  bool store(const RoundingPart& part);

  std::optional<std::string> intactRounding(const std::string& id);
  std::set<std::string> roundingsInUse();

  Connection connection_;
  std::string homeHost_ = Provenance::now().host;
};

}  // namespace hone
