#include "executor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_features.h"
#include "seed.h"
#include "shared_params.h"

struct hone_executor {
  const hone_executable* executable;
  hone_host host;
  hone_team* team;
  const char* constants; /* NULL if they lie in pieces. */
  const char** places;   /* Of each operand that is a constant. */
  hone_mapping params, workspace, states, caches;
  char *state, *next_state;
  void** args;
  int64_t* values;
  int64_t* held;
  hone_site* sites;
  hone_exact_result exact;
  size_t usual_bytes, touched_bytes; /* Of the workspace: the most of late, and the most at all. */
  int has_result;                    /* The values are those of a run that has ended well. */
};

static size_t read_stream(void* file, char* into, size_t size) {
  return fread(into, 1, size, file);
}

static int check_header(const hone_executable* executable, const char* header) {
  const int is_own = memcmp(header, executable->params_header, HONE_PARAMS_HEADER_BYTES) == 0;
  return is_own ? HONE_OK : HONE_PARAMS_FOREIGN;
}

static int read_params(const hone_executable* executable, const char* path, hone_mapping* params) {
  FILE* file = path ? fopen(path, "rbe") : NULL;
  if (!file) return HONE_PARAMS_UNREADABLE;
  char header[HONE_PARAMS_HEADER_BYTES];
  int status = fread(header, sizeof header, 1, file) == 1 ? check_header(executable, header)
                                                          : HONE_PARAMS_SHORT;
  if (status == HONE_OK)
    status = hone_share_params(header, sizeof header + executable->constant_bytes, read_stream,
                               file, params);
  fclose(file);
  return status;
}

static int borrow_constants(hone_executor* executor) {
  const hone_executable* executable = executor->executable;
  const hone_host* host = &executor->host;
  if (executor->constants || !host->params) return HONE_OK;
  executor->constants = host->params + HONE_PARAMS_HEADER_BYTES;
  return host->bytes < HONE_PARAMS_HEADER_BYTES + executable->constant_bytes
             ? HONE_PARAMS_SHORT
             : check_header(executable, host->params);
}

static int load_constants(hone_executor* executor, const char* path) {
  const hone_executable* executable = executor->executable;
  if (!executor->constants) {
    const int status = read_params(executable, path, &executor->params);
    if (status != HONE_OK) return status;
    executor->constants = executor->params.data + HONE_PARAMS_HEADER_BYTES;
  }
  const uint64_t sum =
      hone_params_sum(executable->params_header, executor->constants, executable->constant_bytes);
  return sum == executable->params_checksum ? HONE_OK : HONE_PARAMS_DAMAGED;
}

static const char* constant_at(const hone_executor* executor, size_t offset) {
  return executor->constants ? executor->constants + offset
                             : executor->host.locate(executor->host.pieces, offset);
}

static int allocate_memory(hone_executor* executor, int threads) {
  const hone_executable* executable = executor->executable;
  executor->workspace = hone_map_zeros(executable->workspace_bytes, 1);
  executor->states = hone_map_zeros(2 * executable->state_bytes, 1);
  executor->caches = hone_map_zeros(executable->cache_bytes, 0);
  executor->args = calloc((size_t)executable->most_operands + 1, sizeof(void*));
  executor->values = calloc((size_t)executable->value_count + 1, sizeof(int64_t));
  executor->held = calloc((size_t)executable->dimension_count + 1, sizeof(int64_t));
  executor->sites = calloc((size_t)executable->site_count + 1, sizeof(hone_site));
  executor->places = calloc((size_t)executable->operand_count + 1, sizeof(char*));
  executor->team =
      executor->host.pool->create(threads ? threads : executable->cores, executable->own_bytes);
  if (!executor->workspace.data || !executor->states.data || !executor->caches.data ||
      !executor->args || !executor->values || !executor->held || !executor->sites ||
      !executor->places || !executor->team)
    return HONE_NO_MEMORY;
  for (int i = 0; i < executable->operand_count; ++i) {
    if (executable->operands[i].space == HONE_CONSTANT)
      executor->places[i] = constant_at(executor, executable->operands[i].at);
  }
  executor->state = executor->states.data;
  executor->next_state = executor->states.data + executable->state_bytes;
  for (int i = 0; i < executable->state_count; ++i) {
    if (executable->states[i].role != HONE_SEED) continue;
    const uint64_t seed = hone_fresh_seed();
    memcpy(executor->state + executable->states[i].at, &seed, sizeof seed);
  }
  return hone_executor_reset(executor);
}

int hone_executor_create(const hone_executable* executable, const char* path, const hone_host* host,
                         int threads, hone_executor** out) {
  if (!out) return HONE_BAD_ARGUMENT;
  *out = NULL;
  if (threads < 0) return HONE_BAD_ARGUMENT;
  while (executable->fallback && hone_check_features(executable->features) != HONE_OK)
    executable = executable->fallback;
  int status = hone_check_features(executable->features);
  if (status != HONE_OK) return status;
  hone_executor* executor = calloc(1, sizeof *executor);
  if (!executor) return HONE_NO_MEMORY;
  executor->executable = executable;
  executor->host = host ? *host : (hone_host){.pool = &hone_own_pool};
  executor->constants = executable->linked_constants;
  status = host ? borrow_constants(executor) : load_constants(executor, path);
  if (status == HONE_OK) status = allocate_memory(executor, threads);
  if (status == HONE_OK) {
    *out = executor;
  } else {
    hone_executor_destroy(executor);
  }
  return status;
}

static const void* address_of(const hone_executor* executor, int number, const void* const* inputs,
                              void* const* outputs) {
  const hone_operand operand = executor->executable->operands[number];
  const size_t offset = operand.at + (size_t)executor->values[operand.shift];
  switch (operand.space) {
    case HONE_INPUT:
      return inputs[operand.at];
    case HONE_OUTPUT:
      return outputs[operand.at];
    case HONE_CONSTANT:
      return executor->places[number];
    case HONE_STATE:
      return executor->state + offset;
    case HONE_NEXT_STATE:
      return executor->next_state + offset;
    case HONE_CACHE:
      return executor->caches.data + offset;
    case HONE_VALUES:
      return executor->values + operand.at;
    default:
      return executor->workspace.data + offset;
  }
}

static int resolve_values(hone_executor* executor, const int64_t* const* shapes) {
  if (!executor) return HONE_BAD_ARGUMENT;
  const hone_executable* executable = executor->executable;
  executor->has_result = 0;
  return executable->resolve ? executable->resolve(shapes, executor->held, executor->values)
                             : HONE_OK;
}

/* A buffer that no kernel touches may be NULL. */
static int has_buffers(const hone_executable* executable, const void* const* inputs,
                       void* const* outputs) {
  for (const hone_operand* buffer = executable->buffers;
       buffer < executable->buffers + executable->buffer_count; ++buffer) {
    const int is_there =
        buffer->space == HONE_INPUT ? inputs && inputs[buffer->at] : outputs && outputs[buffer->at];
    if (!is_there) return 0;
  }
  return 1;
}

static int run_call(hone_executor* executor, const hone_call* call) {
  char* scratch = executor->workspace.data + call->scratch + executor->values[call->scratch_shift];
  if (call->step) {
    const int status = call->step(executor->args, scratch);
    if (status != HONE_OK || !call->checkpoint) return status;
    return executor->executable->pass(call->checkpoint, executor->args[0], executor->values);
  }
  for (int i = 0; i < call->phase_count; ++i) {
    hone_phase phase = call->phases[i];
    if (call->jobs) phase.jobs = executor->values[call->jobs + i];
    if (phase.jobs > 0) executor->host.pool->run(executor->team, &phase, executor->args, scratch);
  }
  return HONE_OK;
}

static int compare_option(hone_executor* executor, hone_site* site, const hone_option* option) {
  const int64_t floats =
      option->floats_value ? executor->values[option->floats_value] : option->floats;
  return hone_compare_option(site, option->number, executor->args[option->result], (size_t)floats,
                             &executor->exact);
}

static int run_calls(hone_executor* executor, const void* const* inputs, void* const* outputs,
                     double* seconds) {
  const hone_executable* executable = executor->executable;
  if (seconds) memset(seconds, 0, (size_t)executable->call_count * sizeof *seconds);
  for (int next = 0; next < executable->call_count;) {
    const hone_call* call = &executable->calls[next++];
    if (executor->values[call->choice] != call->bucket) continue;
    hone_site* site = call->option.site ? &executor->sites[call->option.site - 1] : NULL;
    if (site && !hone_site_takes(site, &call->option)) continue;
    const double start = seconds ? hone_seconds() : 0;
    for (int at = 0; at < call->operand_count; ++at)
      executor->args[at] = (void*)address_of(executor, call->first_operand + at, inputs, outputs);
    int status = run_call(executor, call);
    if (site && site->option == HONE_EVERY_OPTION)
      status = compare_option(executor, site, &call->option);
    if (status != HONE_OK && status != HONE_JUMP) return status;
    if (seconds) seconds[next - 1] += hone_seconds() - start;
    if (status == HONE_JUMP) next = call->jump;
  }
  return HONE_OK;
}

/* One run that is far larger than those around it should not hold memory for good. */
static void trim_workspace(hone_executor* executor) {
  enum { OUTLIER = 8, FADING = 16, LEAST_BYTES = 64 << 20 };
  const size_t used = (size_t)executor->values[executor->executable->workspace_end];
  const size_t usual = executor->usual_bytes;
  if (used > executor->touched_bytes) executor->touched_bytes = used;
  executor->usual_bytes = used > usual ? used : usual - (usual - used) / FADING;
  if (usual == 0 || executor->touched_bytes < LEAST_BYTES + OUTLIER * usual) return;
  hone_release_pages(executor->workspace, usual);
  executor->touched_bytes = usual;
}

int hone_executor_run(hone_executor* executor, const int64_t* const* shapes,
                      const void* const* inputs, void* const* outputs, double* seconds) {
  int status = resolve_values(executor, shapes);
  if (status != HONE_OK) return status;
  const hone_executable* executable = executor->executable;
  if (!has_buffers(executable, inputs, outputs)) return HONE_BAD_ARGUMENT;
  status = run_calls(executor, inputs, outputs, seconds);
  executor->host.pool->rest(executor->team);
  trim_workspace(executor);
  if (status != HONE_OK) return status;
  char* spent = executor->state;
  executor->state = executor->next_state;
  executor->next_state = spent;
  memcpy(executor->held, executor->values + 1,
         (size_t)executable->dimension_count * sizeof(int64_t));
  executor->has_result = 1;
  return HONE_OK;
}

static int copy_shapes(const hone_executor* executor, int64_t* const* output_shapes) {
  const hone_executable* executable = executor->executable;
  const int64_t* extent = executor->values + 1 + executable->dimension_count;
  for (int i = 0; i < executable->output_count; ++i) {
    if (executable->output_ranks[i] > 0 && (!output_shapes || !output_shapes[i]))
      return HONE_BAD_ARGUMENT;
    for (int axis = 0; axis < executable->output_ranks[i]; ++axis)
      output_shapes[i][axis] = *extent++;
  }
  return HONE_OK;
}

int hone_executor_output_shapes(hone_executor* executor, const int64_t* const* shapes,
                                int64_t* const* output_shapes) {
  const int status = resolve_values(executor, shapes);
  return status != HONE_OK ? status : copy_shapes(executor, output_shapes);
}

int hone_executor_result_shapes(const hone_executor* executor, int64_t* const* output_shapes) {
  if (!executor) return HONE_BAD_ARGUMENT;
  return executor->has_result ? copy_shapes(executor, output_shapes) : HONE_NO_RESULT;
}

char* hone_executor_state(const hone_executor* executor, int number, size_t* bytes) {
  const hone_state* state = &executor->executable->states[number];
  *bytes = state->bytes;
  return (state->space == HONE_CACHE ? executor->caches.data : executor->state) + state->at;
}

hone_site* hone_executor_sites(const hone_executor* executor) { return executor->sites; }

int hone_executor_reset(hone_executor* executor) {
  if (!executor) return HONE_BAD_ARGUMENT;
  const hone_executable* executable = executor->executable;
  for (int i = 0; i < executable->dimension_count; ++i) executor->held[i] = -1;
  for (int i = 0; i < executable->state_count; ++i) {
    const hone_state* state = &executable->states[i];
    if (state->role == HONE_SEED) continue;
    size_t bytes = 0;
    char* place = hone_executor_state(executor, i, &bytes);
    if (state->constant < 0) {
      memset(place, 0, bytes);
    } else {
      memcpy(place, constant_at(executor, (size_t)state->constant), bytes);
    }
  }
  return HONE_OK;
}

/* Whether a state that is no cache remembers earlier inputs. */
static int has_recurrent_state(const hone_executable* executable) {
  for (int i = 0; i < executable->state_count; ++i) {
    const hone_state* state = &executable->states[i];
    if (state->space == HONE_STATE && state->role == HONE_DATA) return 1;
  }
  return 0;
}

int hone_executor_truncate(hone_executor* executor, int64_t length) {
  if (!executor) return HONE_BAD_ARGUMENT;
  const hone_executable* executable = executor->executable;
  int caches = 0, cut = 0, emptied = 0;
  for (int i = 0; i < executable->dimension_count; ++i) {
    const hone_dimension* dimension = &executable->dimensions[i];
    if (!dimension->is_cache_length) continue;
    const int64_t current = executor->held[i] < 0 ? dimension->lowest : executor->held[i];
    if (length < dimension->lowest || length > current) return HONE_BAD_LENGTH;
    ++caches;
    cut += length < current;
    emptied += length == dimension->lowest;
  }
  if (caches == 0) return HONE_NO_CACHE;
  if (cut > 0 && has_recurrent_state(executable))
    return emptied == caches ? hone_executor_reset(executor) : HONE_RECURRENT_STATE;
  for (int i = 0; i < executable->dimension_count; ++i) {
    if (executable->dimensions[i].is_cache_length) executor->held[i] = length;
  }
  return HONE_OK;
}

const char* hone_executor_cpu(const hone_executor* executor) {
  return executor ? executor->executable->cpu : NULL;
}

void hone_executor_destroy(hone_executor* executor) {
  if (!executor) return;
  executor->host.pool->destroy(executor->team);
  hone_unmap(executor->params);
  hone_unmap(executor->workspace);
  hone_unmap(executor->states);
  hone_unmap(executor->caches);
  free((void*)executor->args);
  free((void*)executor->places);
  free(executor->values);
  free(executor->held);
  free(executor->sites);
  free(executor->exact.floats);
  free(executor);
}
