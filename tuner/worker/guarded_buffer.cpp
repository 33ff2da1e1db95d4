#include "tuner/worker/guarded_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

#include "compiler/support/arithmetic.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace hone {
namespace {

constexpr size_t kGuardBytes = 4096;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr char kGuardPattern = 0x5a;

#if defined(__x86_64__)
void flushLines(const char* first, const char* last) {
  static const bool kHasUnorderedFlush = [] {
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
           (features & bit_CLFLUSHOPT) != 0;
  }();
  for (; first < last; first += kCacheLineBytes) {
    if (kHasUnorderedFlush) {  // NOLINT(bugprone-branch-clone): the check does not read assembly
      asm volatile("clflushopt %0" : : "m"(*first));
    } else {
      asm volatile("clflush %0" : : "m"(*first));
    }
  }
  asm volatile("mfence" : : : "memory");
}
#else
void flushLines(const char* first, const char* last) {
  for (; first < last; first += kCacheLineBytes) asm volatile("dc civac, %0" : : "r"(first));
  asm volatile("dsb ish" : : : "memory");
}
#endif

}  // namespace

GuardedBuffer::GuardedBuffer(size_t size, size_t colour) : size_(size) {
  constexpr size_t kColourBytes = 17 * kCacheLineBytes;
  const bool huge = size >= kHugePage / 8;
  // A kernel prefetches past its last panel of weights. In a model other weights lie there, whereas
  // each prefetch of an absent page would walk the page tables.
  const size_t tail = std::min(size, kHugePage);
  mappingSize_ = size + tail + 3 * kGuardBytes + (huge ? 2 * kHugePage : 0);
  void* mapping =
      mmap(nullptr, mappingSize_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = static_cast<char*>(mapping);
  data_ = mapping_ + kGuardBytes + colour * kColourBytes % kGuardBytes;
  if (huge) {
    madvise(mapping_, mappingSize_, MADV_HUGEPAGE);
    data_ += -reinterpret_cast<uintptr_t>(mapping_) % kHugePage;
  }
  std::memset(data_ - kGuardBytes, kGuardPattern, size + 2 * kGuardBytes);
  // Reading maps the shared page of zeros, which takes no memory.
  const volatile char* end = data_ + size + kGuardBytes;
  for (size_t offset = 0; offset < tail; offset += kGuardBytes) {
    [[maybe_unused]] const char zero = end[offset];
  }
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_, mappingSize_); }

bool GuardedBuffer::guardsAreIntact() const {
  const auto intact = [](const char* guard) {
    return std::count(guard, guard + kGuardBytes, kGuardPattern) == kGuardBytes;
  };
  return intact(data_ - kGuardBytes) && intact(data_ + size_);
}

void GuardedBuffer::makeReadOnly() { mprotect(mapping_, mappingSize_, PROT_READ); }

void GuardedBuffer::flush() const { flushLines(data_, data_ + size_); }

}  // namespace hone
