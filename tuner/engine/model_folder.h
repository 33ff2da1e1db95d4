#pragma once

#include <functional>
#include <optional>

#include "compiler/support/cache.h"
#include "compiler/support/json.h"
#include "compiler/support/unnamed_file.h"

namespace hone {

/// Unlike JSON's text, this keeps names that are not UTF-8, and shows damage.
std::string sealed(const Json& value);
Json unsealed(std::string_view bytes);

/// The part of the cache for one model. Its files are named by hashes.
class ModelFolder {
 public:
  ModelFolder(Cache cache, std::string modelHash)
      : cache_(std::move(cache)), name_(std::move(modelHash)) {}

  const Cache& cache() const { return cache_; }

  /// Fails if there can be no such file.
  std::string pathOf(const std::string& file) const { return cache_.folder(name_) + "/" + file; }
  /// Null if it is missing. It stays open when the cache loses it.
  std::shared_ptr<const UnnamedFile> open(const std::string& file) const;
  std::vector<std::string> filesEndingIn(const std::string& extension) const;

  /// Notes only save time, so these never fail.
  std::optional<Json> recall(const std::string& key) const;
  void note(const std::string& key, const Json& value) const;

  /// Waits until no other process holds the lock of that name, and holds it while the result lives.
  /// `poll` may throw to end the wait.
  std::shared_ptr<const UnnamedFile> lock(const std::string& key,
                                          const std::function<void()>& poll) const;

 private:
  Cache cache_;
  std::string name_;
};

}  // namespace hone
