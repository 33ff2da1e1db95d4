/* The algorithms that are no loop nests. A package that needs them holds a copy of their text. */
#ifndef HONE_RUNTIME_ROUTINES_H_
#define HONE_RUNTIME_ROUTINES_H_

#include <stddef.h>
#include <stdint.h>

#ifndef HONE_ROUTINE
#define HONE_ROUTINE
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Numbered as in ONNX. */
enum {
  HONE_FLOAT32 = 1,
  HONE_INT32 = 6,
  HONE_INT64 = 7,
  HONE_FLOAT64 = 11,
  HONE_UINT64 = 13,
};

enum { HONE_REPLACE, HONE_ADD, HONE_MULTIPLY, HONE_LEAST, HONE_GREATEST };

/* Ranks by its key, the least first. */
typedef struct {
  uint64_t key;
  int64_t position;
} hone_entry;

typedef struct {
  int64_t position;
  float score;
} hone_scored_box;

enum { HONE_SORT_BUCKETS = 256, HONE_CHUNK = 32 };

/* Keys that rank elements as their values do, or the other way round. A NaN is largest. */
HONE_ROUTINE void hone_load_keys(int64_t type, const void* elements, int64_t first, int64_t count,
                                 int descends, uint64_t* keys);

/* Is stable. `spare` has room for `count` entries and HONE_SORT_BUCKETS more. */
HONE_ROUTINE void hone_sort_entries(hone_entry* entries, int64_t count, hone_entry* spare);

/* Puts the `k` best of a row into `best`, in order. That has room to sort twice as many, or all. */
HONE_ROUTINE void hone_best_of_row(int64_t type, const void* row, int64_t length, int64_t k,
                                   int descends, hone_entry* best);

/* In each of these, `args` holds the operands and then the result. compiler/ops/routines.cpp says
 * what they compute, and what `sizes` and `scratch` hold. */
HONE_ROUTINE void hone_top_k(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_sort_rows(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_find(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_scatter(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_scan(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_suppress(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_suppress_softly(void* const* args, const int64_t* sizes, char* scratch);
HONE_ROUTINE void hone_fourier(void* const* args, const int64_t* sizes, char* scratch);

#ifdef __cplusplus
}
#endif

#endif
