/* A copy of a model's parameters that no file can change, and that a user's processes share. */
#ifndef HONE_RUNTIME_SHARED_PARAMS_H_
#define HONE_RUNTIME_SHARED_PARAMS_H_

#include "mapping.h"
#include "params.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns fewer bytes than `size` only at the end. */
typedef size_t (*hone_reader)(void* source, char* into, size_t size);

/* Gives `out` a whole parameter file of `bytes`, read-only: `header`, which has been read, and then
 * what `source` has. Returns HONE_OK, HONE_NO_MEMORY or HONE_PARAMS_SHORT. In each case, the caller
 * unmaps `out`. */
int hone_share_params(const char* header, size_t bytes, hone_reader read, void* source,
                      hone_mapping* out);

#ifdef __cplusplus
}
#endif

#endif
