/* Runs a model from the tables that the compiler writes into its library. */
#ifndef HONE_RUNTIME_EXECUTOR_H_
#define HONE_RUNTIME_EXECUTOR_H_

#include "params.h"
#include "pool.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { HONE_INPUT, HONE_OUTPUT, HONE_CONSTANT, HONE_WORKSPACE } hone_space;

typedef struct {
  hone_space space;
  size_t at; /* A position among the inputs or outputs, else a byte offset. */
} hone_operand;

typedef struct {
  const hone_phase* phases;
  int phase_count;
  int operand_count; /* Its operands follow those of the call before. */
  size_t scratch;    /* A byte offset into the workspace. */
  /* Unless it is NULL, it runs instead of phases, and a status other than 0 ends the run. */
  int32_t (*check)(void* const* args, char* scratch);
} hone_call;

typedef struct {
  const hone_call* calls;
  int call_count;
  const hone_operand* operands;
  int operand_count;
  size_t workspace_bytes;
  size_t own_bytes;
  size_t constant_bytes;
  const char* linked_constants; /* NULL if they are in mod.params. */
  const char* params_header;
  const char* const* features; /* Ends with NULL. */
  int cores;
} hone_plan;

typedef struct hone_executor hone_executor;

int hone_executor_create(const hone_plan* plan, const char* params_path, int threads,
                         hone_executor** out);

/* `seconds`, unless it is NULL, receives the time of each call. */
int hone_executor_run(hone_executor* executor, const void* const* inputs, void* const* outputs,
                      double* seconds);

void hone_executor_destroy(hone_executor* executor);
const char* hone_executor_error(int status);

#ifdef __cplusplus
}
#endif

#endif
