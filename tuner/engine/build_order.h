#pragma once

#include "tuner/engine/build_store.h"
#include "tuner/engine/model_files.h"
#include "tuner/session/session.h"

namespace hone {

/// How a long call talks to whoever waits for it.
struct Caller {
  Listener listener;
  std::function<void()> poll = [] {};  ///< It may throw, which ends the call.
};

/// What a session's database held when it was read.
struct SessionRecords {
  static SessionRecords read(const std::string& database);

  std::string database;  ///< Empty if there are none.
  std::string stamp;
  std::vector<ImportOptions> tunedExtents;  ///< Of its jobs, the latest first.
};

/// All that a build of a session follows from, besides the model's files.
struct BuildOrder {
  static BuildOrder from(const Json& json);
  Json asJson() const;
  /// Equal for orders that give equal builds.
  std::string key() const;

  /// Imports and prepares the model, for these extents in place of its own.
  Session open(const OpenFiles& files, ImportOptions other, const Caller& caller) const;

  /// `opened` is the model under the order's extents.
  ListedPackage build(const OpenFiles& files, const Session& opened, const Caller& caller) const;

  std::string path;
  std::string target;
  SessionRecords records;
  std::optional<ErrorBudget> budget;
  Cache cache;
  ImportOptions extents;
  /// One plain kernel for each function, which suits the extents' example.
  bool isQuick = false;
  /// It is one of several builds, which should all store the weights alike.
  bool sharesWeights = false;
  CustomOperators customOperators;  ///< These cannot go to another process.
};

}  // namespace hone
