#include "executor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_features.h"

enum {
  OK,
  BAD_ARGUMENT,
  NO_MEMORY,
  PARAMS_UNREADABLE = HONE_PARAMS_UNREADABLE,
  PARAMS_FOREIGN,
  PARAMS_SHORT,
  FIRST_MISSING_FEATURE = 100,
};

struct hone_executor {
  const hone_plan* plan;
  hone_pool* pool;
  char* loaded_constants;
  char* workspace;
  void** args;
};

static int read_constants(hone_executor* executor, FILE* file) {
  const hone_plan* plan = executor->plan;
  char header[HONE_PARAMS_HEADER_BYTES];
  if (fread(header, 1, sizeof header, file) != sizeof header) return PARAMS_SHORT;
  if (memcmp(header, plan->params_header, sizeof header) != 0) return PARAMS_FOREIGN;
  /* The last kernel prefetches past its weights, which is slow wherever no page is present. */
  const size_t longest_tail = (size_t)256 << 10;
  const size_t tail = plan->constant_bytes < longest_tail ? plan->constant_bytes : longest_tail;
  executor->loaded_constants = hone_allocate(plan->constant_bytes + tail);
  if (!executor->loaded_constants) return NO_MEMORY;
  memset(executor->loaded_constants + plan->constant_bytes, 0, tail);
  const size_t size = fread(executor->loaded_constants, 1, plan->constant_bytes, file);
  return size == plan->constant_bytes ? OK : PARAMS_SHORT;
}

static int load_constants(hone_executor* executor, const char* path) {
  if (executor->plan->linked_constants) return OK;
  FILE* file = path ? fopen(path, "rbe") : NULL;
  if (!file) return PARAMS_UNREADABLE;
  const int status = read_constants(executor, file);
  fclose(file);
  return status;
}

int hone_executor_create(const hone_plan* plan, const char* params_path, int threads,
                         hone_executor** out) {
  if (!out) return BAD_ARGUMENT;
  *out = NULL;
  if (threads < 0) return BAD_ARGUMENT;
  for (const char* const* name = plan->features; *name; ++name) {
    const int feature = hone_feature_index(*name);
    if (!hone_cpu_has(feature)) return FIRST_MISSING_FEATURE + feature;
  }
  hone_executor* executor = calloc(1, sizeof *executor);
  if (!executor) return NO_MEMORY;
  executor->plan = plan;
  int status = load_constants(executor, params_path);
  if (status == OK) {
    executor->workspace = hone_allocate(plan->workspace_bytes);
    executor->args = calloc((size_t)plan->operand_count + 1, sizeof(void*));
    executor->pool = hone_pool_create(threads ? threads : plan->cores, plan->own_bytes);
    if (!executor->workspace || !executor->args || !executor->pool) status = NO_MEMORY;
  }
  if (status == OK) {
    *out = executor;
  } else {
    hone_executor_destroy(executor);
  }
  return status;
}

static const void* address_of(const hone_executor* executor, hone_operand operand,
                              const void* const* inputs, void* const* outputs) {
  const char* linked = executor->plan->linked_constants;
  switch (operand.space) {
    case HONE_INPUT:
      return inputs ? inputs[operand.at] : NULL;
    case HONE_OUTPUT:
      return outputs ? outputs[operand.at] : NULL;
    case HONE_CONSTANT:
      return (linked ? linked : executor->loaded_constants) + operand.at;
    default:
      return executor->workspace + operand.at;
  }
}

int hone_executor_run(hone_executor* executor, const void* const* inputs, void* const* outputs,
                      double* seconds) {
  if (!executor) return BAD_ARGUMENT;
  const hone_plan* plan = executor->plan;
  void** args = executor->args;
  for (int i = 0; i < plan->operand_count; ++i) {
    args[i] = (void*)address_of(executor, plan->operands[i], inputs, outputs);
    if (!args[i]) return BAD_ARGUMENT;
  }
  hone_pool_follow_fork(executor->pool);
  for (int i = 0; i < plan->call_count; ++i) {
    const hone_call* call = &plan->calls[i];
    const double start = seconds ? hone_seconds() : 0;
    const int status = call->check ? call->check(args, NULL) : OK;
    if (status != OK) return status;
    for (int phase = 0; phase < call->phase_count; ++phase) {
      hone_pool_run(executor->pool, &call->phases[phase], args,
                    executor->workspace + call->scratch);
    }
    if (seconds) seconds[i] = hone_seconds() - start;
    args += call->operand_count;
  }
  return OK;
}

void hone_executor_destroy(hone_executor* executor) {
  if (!executor) return;
  hone_pool_destroy(executor->pool);
  free(executor->loaded_constants);
  free(executor->workspace);
  free((void*)executor->args);
  free(executor);
}

const char* hone_executor_error(int status) {
  switch (status) {
    case OK:
      return "success";
    case BAD_ARGUMENT:
      return "a pointer is null or the thread count is negative";
    case NO_MEMORY:
      return "out of memory";
    case PARAMS_UNREADABLE:
      return "cannot open the parameter file; pass the path of mod.params";
    case PARAMS_FOREIGN:
      return "the parameter file belongs to another library; use the one from its package";
    case PARAMS_SHORT:
      return "the parameter file is cut short; extract it from the package again";
    case HONE_PARAMS_DAMAGED:
      return HONE_PARAMS_DAMAGED_TEXT;
    default:
      break;
  }
  const char* missing = status < 0 ? NULL : hone_feature_error(status - FIRST_MISSING_FEATURE);
  return missing ? missing : "unknown status";
}
