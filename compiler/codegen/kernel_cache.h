#pragma once

#include <atomic>
#include <functional>

#include "compiler/support/cache.h"

namespace hone {

/// Object files by their keys, for all builds and models. Where it cannot write, it keeps nothing.
class KernelCache {
 public:
  explicit KernelCache(Cache cache);
  ~KernelCache();
  KernelCache(const KernelCache&) = delete;
  KernelCache& operator=(const KernelCache&) = delete;

  /// Calls `make` if the object is missing or damaged. Thread-safe.
  std::string get(const std::string& key, const std::function<std::string()>& make) const;

 private:
  Cache cache_;
  std::string folder_;  ///< Empty if there can be none.
  mutable std::atomic<bool> hasGrown_;
};

}  // namespace hone
