#include <string.h>

#include "routines.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
/* Integers add and multiply as `wrapping`, whose overflow is defined. */
#define HONE_SCATTER_INTO(name, type, wrapping)                                                  \
  static inline void name(type* restrict result, const int64_t* targets,                         \
                          const type* restrict updates, const int64_t* sizes) {                  \
    const int64_t rows = sizes[0], width = sizes[1], count = sizes[2], combine = sizes[4];       \
    for (int64_t update = 0; update < count; ++update) {                                         \
      if (targets[update] < 0 || targets[update] >= rows) continue;                              \
      type* restrict to = result + targets[update] * width;                                      \
      const type* restrict from = updates + update * width;                                      \
      if (combine == HONE_REPLACE) {                                                             \
        for (int64_t i = 0; i < width; ++i) to[i] = from[i];                                     \
      } else if (combine == HONE_ADD) {                                                          \
        for (int64_t i = 0; i < width; ++i) to[i] = (type)((wrapping)to[i] + (wrapping)from[i]); \
      } else if (combine == HONE_MULTIPLY) {                                                     \
        for (int64_t i = 0; i < width; ++i) to[i] = (type)((wrapping)to[i] * (wrapping)from[i]); \
      } else if (combine == HONE_LEAST) {                                                        \
        for (int64_t i = 0; i < width; ++i) to[i] = from[i] < to[i] ? from[i] : to[i];           \
      } else {                                                                                   \
        for (int64_t i = 0; i < width; ++i) to[i] = from[i] > to[i] ? from[i] : to[i];           \
      }                                                                                          \
    }                                                                                            \
  }

HONE_SCATTER_INTO(hone_scatter_float32, float, float)
HONE_SCATTER_INTO(hone_scatter_float64, double, double)
HONE_SCATTER_INTO(hone_scatter_int32, int32_t, uint32_t)
HONE_SCATTER_INTO(hone_scatter_int64, int64_t, uint64_t)
HONE_SCATTER_INTO(hone_scatter_uint64, uint64_t, uint64_t)
/* NOLINTEND(bugprone-macro-parentheses) */

HONE_ROUTINE void hone_scatter(void* const* args, const int64_t* sizes, char* scratch) {
  const int64_t type = sizes[3];
  const int64_t* targets = (const int64_t*)args[1];
  const size_t bytes = type == HONE_FLOAT32 || type == HONE_INT32 ? 4 : 8;
  (void)scratch;
  memcpy(args[3], args[0], (size_t)(sizes[0] * sizes[1]) * bytes);
  if (type == HONE_FLOAT32) hone_scatter_float32(args[3], targets, args[2], sizes);
  if (type == HONE_FLOAT64) hone_scatter_float64(args[3], targets, args[2], sizes);
  if (type == HONE_INT32) hone_scatter_int32(args[3], targets, args[2], sizes);
  if (type == HONE_INT64) hone_scatter_int64(args[3], targets, args[2], sizes);
  if (type == HONE_UINT64) hone_scatter_uint64(args[3], targets, args[2], sizes);
}
