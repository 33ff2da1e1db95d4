#include "compiler/codegen/kernel_cache.h"

#include "compiler/support/files.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {

KernelCache::KernelCache(Cache cache) : cache_(std::move(cache)) {
  if (cache_.limit > 0) succeeds([&] { folder_ = cache_.kernelFolder(); });
}

KernelCache::~KernelCache() {
  if (hasGrown_) cache_.trimKernels();
}

// A file is the hash of its key and its object, and then the object.
std::string KernelCache::get(const std::string& key,
                             const std::function<std::string()>& make) const {
  if (folder_.empty()) return make();
  const std::string path = folder_ + "/" + key;
  if (Result<std::string> stored = attempt([&] { return readFile(path); })) {
    std::string object = stored->substr(std::min(key.size(), stored->size()));
    markUsed(path);
    if (stored->starts_with(stableHash(key + object))) return object;
  }
  std::string object = make();
  if (succeeds([&] { writeText(path, stableHash(key + object) + object); })) hasGrown_ = true;
  return object;
}

}  // namespace hone
