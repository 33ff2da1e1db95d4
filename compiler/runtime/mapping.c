#define _GNU_SOURCE
#include "mapping.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

hone_mapping hone_map_zeros(size_t bytes, int huge) {
  const int aligns = huge && bytes >= HUGE_PAGE_BYTES / 2;
  hone_mapping mapping = {NULL, NULL, bytes + (aligns ? 2 * (size_t)HUGE_PAGE_BYTES : 1)};
  void* base = mmap(NULL, mapping.size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) return mapping;
  madvise(base, mapping.size, aligns ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  mapping.base = base;
  mapping.data = (char*)base + (aligns ? -(uintptr_t)base % HUGE_PAGE_BYTES : 0);
  return mapping;
}

ptrdiff_t hone_map_file(const char* path, size_t bytes, hone_mapping over) {
  FILE* file = path ? fopen(path, "rbe") : NULL;
  if (!file) return -1;
  const int holds_all = fseek(file, 0, SEEK_END) == 0 && ftell(file) >= (long)bytes;
  size_t size = bytes;
  if (holds_all &&
      mmap(over.data, bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED, fileno(file), 0) != MAP_FAILED) {
    madvise(over.data, bytes, MADV_HUGEPAGE);
  } else {
    /* A pipe cannot be mapped, and a short file would end in a fault. */
    fseek(file, 0, SEEK_SET);
    size = fread(over.data, 1, bytes, file);
  }
  fclose(file);
  return (ptrdiff_t)size;
}

void hone_unmap(hone_mapping mapping) {
  if (mapping.base) munmap(mapping.base, mapping.size);
}
