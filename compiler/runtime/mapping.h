/* Memory that the system provides page by page, as it is touched. */
#ifndef HONE_RUNTIME_MAPPING_H_
#define HONE_RUNTIME_MAPPING_H_

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  char* data; /* NULL if there was no room. */
  void* base;
  size_t size;
} hone_mapping;

/* Zeros. Huge pages suit memory that is used from its start on, and small ones all other. */
hone_mapping hone_map_zeros(size_t bytes, int huge);

/* Puts the first `bytes` of a file at the start of `over`, read-only, and shared with all that map
 * it. Returns how many the file has, up to that, or -1 if it cannot be read. */
ptrdiff_t hone_map_file(const char* path, size_t bytes, hone_mapping over);

void hone_unmap(hone_mapping mapping);

#ifdef __cplusplus
}
#endif

#endif
