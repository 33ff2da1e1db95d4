/* Memory that the system provides page by page, as it is touched. */
#ifndef HONE_RUNTIME_MAPPING_H_
#define HONE_RUNTIME_MAPPING_H_

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { HONE_HUGE_PAGE_BYTES = 2 << 20 };

typedef struct {
  char* data; /* NULL if there was no room. */
  void* base;
  size_t size;
} hone_mapping;

/* Zeros. Huge pages suit memory that is used from its start on, and small ones all other. */
hone_mapping hone_map_zeros(size_t bytes, int huge);

/* What lies beyond its first `kept` bytes may become zeros again. */
void hone_release_pages(hone_mapping mapping, size_t kept);

void hone_unmap(hone_mapping mapping);

#ifdef __cplusplus
}
#endif

#endif
