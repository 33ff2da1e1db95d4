#include "routines.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
/* The running results are `wide`: floats then round once, and integers overflow as is defined. */
#define HONE_SCAN_INTO(name, type, wide)                                                      \
  static inline void name(type* restrict result, const type* restrict terms,                  \
                          wide* restrict totals, const int64_t* sizes) {                      \
    const int64_t blocks = sizes[0], length = sizes[1], width = sizes[2];                     \
    const int64_t multiplies = sizes[4], reverses = sizes[5];                                 \
    for (int64_t block = 0; block < blocks; ++block) {                                        \
      for (int64_t step = 0; step < length; ++step) {                                         \
        const int64_t row = (block * length + (reverses ? length - 1 - step : step)) * width; \
        for (int64_t i = 0; i < width; ++i) {                                                 \
          const wide term = (wide)terms[row + i];                                             \
          totals[i] = step == 0 ? term : multiplies ? totals[i] * term : totals[i] + term;    \
          result[row + i] = (type)totals[i];                                                  \
        }                                                                                     \
      }                                                                                       \
    }                                                                                         \
  }

HONE_SCAN_INTO(hone_scan_float32, float, double)
HONE_SCAN_INTO(hone_scan_float64, double, double)
HONE_SCAN_INTO(hone_scan_32_bits, uint32_t, uint32_t)
HONE_SCAN_INTO(hone_scan_64_bits, uint64_t, uint64_t)
/* NOLINTEND(bugprone-macro-parentheses) */

HONE_ROUTINE void hone_scan(void* const* args, const int64_t* sizes, char* scratch) {
  const int64_t type = sizes[3];
  void* totals = scratch;
  if (type == HONE_FLOAT32) hone_scan_float32(args[1], args[0], totals, sizes);
  if (type == HONE_FLOAT64) hone_scan_float64(args[1], args[0], totals, sizes);
  if (type == HONE_INT32) hone_scan_32_bits(args[1], args[0], totals, sizes);
  if (type == HONE_INT64 || type == HONE_UINT64) hone_scan_64_bits(args[1], args[0], totals, sizes);
}
