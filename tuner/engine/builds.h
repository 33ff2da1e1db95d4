#pragma once

#include "tuner/engine/build_list.h"
#include "tuner/engine/range_planner.h"

namespace hone {

/// Where sessions keep the records that no database was named for.
std::string folderOfRecords();

struct EngineSettings {
  std::string target;
  std::string database;  ///< Empty for the model's own, in the user's data folder.
  std::optional<ErrorBudget> budget;
  DimensionRanges dimensions;
  CustomOperators customOperators;
};

/// What the failed attempts at one run have shown.
struct Attempts {
  std::vector<std::string> refusedKeys;
  int64_t maxExtent = 4096;  ///< The least bound of data-dependent extents that may do.
  bool needsFixedShapes = false;
};

/// Makes and keeps the builds of one model. Thread-safe.
///
/// A shape that no build takes gets a *quick* build with wide ranges, while its caller waits. The
/// runs that a quick build serves then show which *full* build to make in the background.
class Builds {
 public:
  /// Builds nothing yet. If any files are `given`, `path` is only a name.
  Builds(const std::string& path, const OpenFiles& given, EngineSettings settings);
  ~Builds();
  Builds(const Builds&) = delete;
  Builds& operator=(const Builds&) = delete;

  const ModelFiles& files() const { return files_; }
  const OpenAxes& axes() const { return axes_; }
  const std::string& database() const { return settings_.database; }

  /// Reads the database, and takes up the builds of earlier sessions.
  void start();

  /// A loaded build that may take these shapes.
  BuildList::Entry forRun(const Shapes& shapes, const Attempts& attempts, const Caller& caller);
  void noteSuccess(const BuildRef& build, const Shapes& shapes);
  void drop(const BuildRef& build);

  /// Tells the caller what the background has had to say.
  void passOnMessages(const Caller& caller);
  /// Until the background has nothing left to do for this model.
  void wait(const Caller& caller);

  /// The model under ranges that suit these runs, for a job that stores into database().
  Session openToTune(const std::vector<Shapes>& runs, const Caller& caller);
  /// Reads the database again, and builds what was last tuned in it.
  void applyRecords(const Caller& caller);

  /// One full build that takes all the shapes that have run.
  Package forAllRuns(const Caller& caller);

 private:
  /// What one quick build has served.
  struct Demand {
    ExtremeRuns runs;
    int64_t count = 0;
    BuildRef full;
  };

  BuildRef describe(ImportOptions extents, bool isQuick) const;
  std::shared_ptr<const SessionRecords> records() const;
  std::string keyOfNote() const;
  void recallBuilds();
  void adopt(const BuildList::Entry& entry);
  void noteBuilds();

  BuildList::Entry findLoaded(const Shapes& shapes, const Attempts& attempts);
  BuildList::Entry loadCached(const BuildRef& build);
  BuildList::Entry obtain(const BuildRef& build, const Caller& caller,
                          const std::function<ListedPackage(const OpenFiles&)>& make);
  BuildList::Entry buildHere(const BuildRef& build, const Caller& caller,
                             const Session* opened = nullptr);
  PlannedRanges plan(RangeRequest request, const Caller& caller) const;
  std::shared_ptr<void> takeTurnToBuild(const Caller& caller);

  ImportOptions fullExtentsFor(const Build& quick, const std::vector<Shapes>& served) const;
  void buildLater(const Build& quick, const BuildRef& full);

  EngineSettings settings_;
  ModelFiles files_;
  OpenAxes axes_;
  BuildStore store_;
  BuildList list_;

  // These are under the brief lock.
  std::shared_ptr<const SessionRecords> records_;
  std::map<std::string, Demand> demands_;  ///< By the key of the quick build.
  std::set<std::string> failedKeys_;       ///< Of what the background could not build.
  ExtremeRuns seen_;
  int buildingProcess_ = 0;  ///< While a caller builds. In a forked child, that one is gone.
  std::vector<std::string> warnings_;
  std::vector<std::string> notes_;
};

}  // namespace hone
