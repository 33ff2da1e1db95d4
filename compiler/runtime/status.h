#ifndef HONE_STATUS_H_
#define HONE_STATUS_H_

/* What the functions of a model return. */
enum {
  HONE_REFUSED = -1, /* Runtime crt: a null pointer, or an external library's error. */
  HONE_OK,
  HONE_BAD_ARGUMENT,
  HONE_NO_MEMORY,
  HONE_PARAMS_UNREADABLE,
  HONE_PARAMS_FOREIGN,
  HONE_PARAMS_SHORT,
  HONE_PARAMS_DAMAGED,
  HONE_NO_SHAPES,
  HONE_BAD_LENGTH,
  HONE_NO_CACHE,
  HONE_NO_RESULT,
  HONE_RECURRENT_STATE,
  /* Each of these begins a run of statuses: one for each feature, or for each check of the model.
   */
  HONE_FIRST_MISSING_FEATURE = 100,
  HONE_FIRST_BAD_VALUE = 1000,
  HONE_FIRST_BAD_SHAPE = 0x1000000,
  HONE_FIRST_EXTENT_BOUND = 0x2000000,
  HONE_FIRST_CACHE_FULL = 0x3000000
};

/* The kinds of error, with the numbers that they have in C++ and Python. */
enum {
  HONE_KIND_BAD_INPUT = 1,
  HONE_KIND_DAMAGED = 3,
  HONE_KIND_SYSTEM = 4,
  HONE_KIND_WRONG_CPU = 6,
  HONE_KIND_BAD_SHAPE = 7,
  HONE_KIND_BAD_VALUE = 8,
  HONE_KIND_EXTENT_BOUND = 9,
  HONE_KIND_CACHE_FULL = 10
};

/* 0 for HONE_OK. */
static inline int hone_error_kind(long status) {
  if (status >= HONE_FIRST_CACHE_FULL) return HONE_KIND_CACHE_FULL;
  if (status >= HONE_FIRST_EXTENT_BOUND) return HONE_KIND_EXTENT_BOUND;
  if (status >= HONE_FIRST_BAD_SHAPE) return HONE_KIND_BAD_SHAPE;
  if (status >= HONE_FIRST_BAD_VALUE) return HONE_KIND_BAD_VALUE;
  if (status >= HONE_FIRST_MISSING_FEATURE) return HONE_KIND_WRONG_CPU;
  if (status >= HONE_PARAMS_FOREIGN && status <= HONE_PARAMS_DAMAGED) return HONE_KIND_DAMAGED;
  if (status == HONE_NO_MEMORY) return HONE_KIND_SYSTEM;
  return status == HONE_OK ? 0 : HONE_KIND_BAD_INPUT;
}

#endif
