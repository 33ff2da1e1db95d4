#include "compiler/support/paged_storage.h"

#include <sys/mman.h>

#include <map>
#include <mutex>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/unnamed_file.h"

namespace hone {
namespace {

/// A process can have only some ten thousand mappings.
constexpr size_t kLeastPageableBytes = size_t{1} << 20;
constexpr size_t kMostUnpagedBytes = size_t{256} << 20;

struct Ledger {
  std::mutex mutex;
  size_t unpagedBytes = 0;
  std::map<void*, size_t> mappings;
};

/// Each storage holds it too, since one may outlive the statics.
const std::shared_ptr<Ledger>& theLedger() {
  static const auto kLedger = std::make_shared<Ledger>();
  return kLedger;
}

struct Release {
  std::shared_ptr<Ledger> ledger;
  size_t bytes = 0;
  std::shared_ptr<void> unpaged;

  void operator()(void* data) const {
    const std::scoped_lock lock(ledger->mutex);
    if (unpaged) ledger->unpagedBytes -= bytes;
    if (ledger->mappings.erase(data) > 0) munmap(data, bytes);
  }
};

void* mapCopyOf(const void* data, size_t bytes) {
  const std::shared_ptr<UnnamedFile> file = UnnamedFile::inTempFolder();
  file->write(0, {static_cast<const char*>(data), bytes});
  void* mapping = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file->descriptor(), 0);
  if (mapping == MAP_FAILED)
    fail(ErrorKind::System, "cannot map {} bytes of weights: {}", bytes, systemError());
  return mapping;
}

}  // namespace

std::shared_ptr<void> pageable(const std::shared_ptr<void>& storage, size_t bytes) {
  if (bytes < kLeastPageableBytes || std::get_deleter<Release>(storage) != nullptr) return storage;
  // Whoever made these bytes has probably read as many others.
  pageOut();
  const std::shared_ptr<Ledger>& ledger = theLedger();
  std::unique_lock lock(ledger->mutex);
  if (ledger->unpagedBytes + bytes <= kMostUnpagedBytes) {
    ledger->unpagedBytes += bytes;
    lock.unlock();
    return {storage.get(), Release{ledger, bytes, storage}};
  }
  lock.unlock();
  std::shared_ptr<void> mapped(mapCopyOf(storage.get(), bytes), Release{ledger, bytes});
  lock.lock();
  ledger->mappings[mapped.get()] = bytes;
  lock.unlock();
  return mapped;
}

void pageOut() {
  Ledger& ledger = *theLedger();
  const std::scoped_lock lock(ledger.mutex);
  for (const auto& [data, bytes] : ledger.mappings) madvise(data, bytes, MADV_DONTNEED);
}

}  // namespace hone
