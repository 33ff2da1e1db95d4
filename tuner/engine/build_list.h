#pragma once

#include "compiler/package/shared_module.h"
#include "tuner/engine/build_order.h"
#include "tuner/engine/open_axes.h"

namespace hone {

/// One build of a session's model, whether or not it has been made.
struct Build {
  BuildOrder order;
  ShapeBounds bounds;
  std::string key;
};

using BuildRef = std::shared_ptr<const Build>;
using ModuleRef = std::shared_ptr<SharedModule>;

/// The builds that a session has, in the order in which a run tries them: those of one shape, the
/// other full ones from the latest on, and the quick ones from the earliest on. Thread-safe.
class BuildList {
 public:
  struct Entry {
    BuildRef build;
    ModuleRef module;  ///< Null while it is only in the cache.
    bool isCached = false;
    bool isNew = false;  ///< It was made for the run that has asked for it.
    uint64_t lastUse = 0;
  };

  std::vector<BuildRef> builds() const;
  /// The first that `suits` accepts, which must be quick about it. Its build is null if none is.
  Entry find(const std::function<bool(const Build&)>& suits);

  /// It takes the place of one with the same key. In a full list, the one used longest ago goes.
  void put(Entry entry);
  void drop(const BuildRef& build);

  /// Leaves to the cache the others that have their weights elsewhere than this one.
  void unloadUnlike(const ModuleRef& module);

 private:
  std::vector<Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace hone
