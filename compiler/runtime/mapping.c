#define _GNU_SOURCE
#include "mapping.h"

#include <stdint.h>
#include <sys/mman.h>

hone_mapping hone_map_zeros(size_t bytes, int huge) {
  const int aligns = huge && bytes >= HONE_HUGE_PAGE_BYTES / 2;
  hone_mapping mapping = {NULL, NULL, bytes + (aligns ? 2 * (size_t)HONE_HUGE_PAGE_BYTES : 1)};
  void* base = mmap(NULL, mapping.size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) return mapping;
  madvise(base, mapping.size, aligns ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  mapping.base = base;
  mapping.data = (char*)base + (aligns ? -(uintptr_t)base % HONE_HUGE_PAGE_BYTES : 0);
  return mapping;
}

void hone_release_pages(hone_mapping mapping, size_t kept) {
  char* start = mapping.data + (kept / HONE_HUGE_PAGE_BYTES + 1) * HONE_HUGE_PAGE_BYTES;
  const char* end = (char*)mapping.base + mapping.size;
  if (start < end) madvise(start, (size_t)(end - start), MADV_DONTNEED);
}

void hone_unmap(hone_mapping mapping) {
  if (mapping.base) munmap(mapping.base, mapping.size);
}
