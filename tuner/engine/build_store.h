#pragma once

#include "compiler/package/package.h"
#include "tuner/engine/model_folder.h"
#include "tuner/engine/weight_pack.h"

namespace hone {

/// A package, and which constants its parameter file holds.
struct ListedPackage {
  Package package;
  std::vector<StoredConstant> constants;
};

/// Keeps the builds of one model, in memory and in the cache, with one copy of the constants that
/// they have in common. The packages that it returns have scattered constants. Thread-safe.
class BuildStore {
 public:
  explicit BuildStore(ModelFolder folder) : folder_(std::move(folder)) {}

  /// Nothing if it is missing or damaged.
  std::optional<Package> find(const std::string& key);

  /// Takes the constants that no earlier build has into memory.
  Package share(ListedPackage built);
  /// For later sessions.
  void keep(const std::string& key, const Package& shared);

 private:
  using PackRef = std::shared_ptr<const WeightPack>;

  std::vector<PackRef> loadedPacks();
  PackRef remember(WeightPack pack);
  PackRef loadPack(const std::string& fileName);
  std::map<std::string, WeightPack::Index> knownIndexes();

  ModelFolder folder_;
  std::vector<std::weak_ptr<const WeightPack>> loaded_;
};

/// A package of the store with a parameter file of its own again, as a user can ship it.
Package gathered(Package shared);

}  // namespace hone
