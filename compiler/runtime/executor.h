/* Runs a model from the tables that the compiler writes into its library. */
#ifndef HONE_RUNTIME_EXECUTOR_H_
#define HONE_RUNTIME_EXECUTOR_H_

#include "params.h"
#include "pool.h"
#include "sites.h"
#include "state_role.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The *values* of a run are all the numbers that follow from its shapes. The first is always 0, so
 * a position of 0 among them stands for none. Then come the dimensions that the state has after the
 * run, and then the extents of the outputs. */

typedef enum {
  HONE_INPUT,
  HONE_OUTPUT,
  HONE_CONSTANT,
  HONE_WORKSPACE,
  HONE_STATE,      /* As the run before left it. */
  HONE_NEXT_STATE, /* The two change places after each run. */
  HONE_CACHE,
  HONE_VALUES,
} hone_space;

typedef struct {
  hone_space space;
  size_t at; /* A position among the inputs, the outputs or the values, else a byte offset. */
  int shift; /* The value that is added to a byte offset. */
} hone_operand;

typedef struct {
  const hone_phase* phases;
  int phase_count;
  int first_operand;
  int operand_count;
  size_t scratch; /* A byte offset into the workspace. */
  /* Unless it is NULL, it runs instead of phases, and returns 0, HONE_JUMP or an error. */
  int32_t (*step)(void* const* args, char* scratch);
  int scratch_shift;
  int jobs;       /* From this value on come the jobs of its phases, unless they are fixed. */
  int choice;     /* It runs only if this value */
  int bucket;     /* is this number. */
  int jump;       /* The call that follows if it returns HONE_JUMP. */
  int checkpoint; /* Unless it is 0 or the call jumps, the executable's `pass` follows. */
  hone_option option;
} hone_call;

/* What a reset writes to one state. */
typedef struct {
  hone_space space;
  size_t at;
  size_t bytes;
  int64_t constant; /* A byte offset among the constants, or -1 for zeros. */
  hone_state_role role;
} hone_state;

typedef struct {
  int64_t lowest;
  int is_cache_length;
} hone_dimension;

typedef struct hone_executable {
  const hone_call* calls;
  int call_count;
  int site_count;
  const hone_operand* operands;
  int operand_count;
  int most_operands;           /* Of one call. */
  const hone_operand* buffers; /* The inputs and outputs that the calls touch. */
  int buffer_count;
  size_t workspace_bytes;
  int workspace_end; /* The value that says how much of that a run takes, apart from scratch. */
  size_t own_bytes;
  size_t constant_bytes;
  const char* linked_constants; /* NULL if they are in mod.params. */
  const char* params_header;
  uint64_t params_checksum;
  const char* const* features; /* Ends with NULL. */
  int cores;
  const char* cpu;
  const struct hone_executable* fallback; /* For a processor that lacks one of the features. */

  const hone_state* states;
  int state_count;
  size_t state_bytes;
  size_t cache_bytes;

  /* NULL without dimensions. `held` has those of the state, and -1 for each after a reset. */
  int (*resolve)(const int64_t* const* shapes, const int64_t* held, int64_t* values);
  /* Works out what follows from a data-dependent extent, and checks what a branch requires. */
  int (*pass)(int checkpoint, const void* operand, int64_t* values);
  int value_count;
  const hone_dimension* dimensions;
  int dimension_count;
  const int* output_ranks;
  int output_count;
} hone_executable;

#define HONE_JUMP INT32_MIN

typedef struct hone_executor hone_executor;

/* What a program that loads packages lends them. It has verified the parameters, and keeps them. */
typedef struct {
  const char* params; /* With their header. NULL if they lie in pieces, which `locate` finds. */
  size_t bytes;
  const char* (*locate)(const void* pieces, size_t offset);
  const void* pieces;
  const hone_pool_functions* pool;
} hone_host;

/* Reads the parameters from `path` if `host` is NULL. */
int hone_executor_create(const hone_executable* executable, const char* path, const hone_host* host,
                         int threads, hone_executor** out);

/* `shapes` may be NULL if no input varies. `seconds`, unless it is NULL, receives the time of each
 * call. A run that fails leaves the state as it was. */
int hone_executor_run(hone_executor* executor, const int64_t* const* shapes,
                      const void* const* inputs, void* const* outputs, double* seconds);

int hone_executor_output_shapes(hone_executor* executor, const int64_t* const* shapes,
                                int64_t* const* output_shapes);
int hone_executor_result_shapes(const hone_executor* executor, int64_t* const* output_shapes);

/* Where a state lies until the next run. `bytes` receives the size that a reset gives it. */
char* hone_executor_state(const hone_executor* executor, int number, size_t* bytes);
hone_site* hone_executor_sites(const hone_executor* executor);
int hone_executor_reset(hone_executor* executor);
int hone_executor_truncate(hone_executor* executor, int64_t length);
const char* hone_executor_cpu(const hone_executor* executor);

void hone_executor_destroy(hone_executor* executor);

#ifdef __cplusplus
}
#endif

#endif
