/* The checksum of a package's parameters. */
#ifndef HONE_RUNTIME_PARAMS_H_
#define HONE_RUNTIME_PARAMS_H_

#include <stddef.h>
#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* mod.params is this many bytes that identify it, then the constants. */
enum { HONE_PARAMS_HEADER_BYTES = 64 };

/* Of parameters in memory. */
uint64_t hone_params_sum(const char* header, const char* constants, size_t constant_bytes);

/* The same of a file. Returns 0, or HONE_PARAMS_UNREADABLE. */
int hone_params_checksum(const char* path, uint64_t* sum);

#ifdef __cplusplus
}
#endif

#endif
