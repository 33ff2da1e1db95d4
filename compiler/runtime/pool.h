/* The threads and memory that kernels run on, in a deployed model and in the tuning worker.
 *
 * There is one *pool* of helper threads. Each caller has a *team*, which borrows helpers for a run.
 * Callers and helpers together never outnumber the cores, unless the callers alone do. */
#ifndef HONE_RUNTIME_POOL_H_
#define HONE_RUNTIME_POOL_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Does one job. All threads see `shared`; `own` belongs to the calling thread. */
typedef void (*hone_job_function)(void* const* args, char* shared, char* own, int64_t job);

typedef struct {
  hone_job_function run;
  int64_t jobs;
} hone_phase;

typedef struct hone_team hone_team;

/* Uses at most as many threads as the process has usable cores, the caller's included.
 * Returns NULL if there is no memory. */
hone_team* hone_form_team(int threads, size_t own_bytes);
void hone_disband_team(hone_team* team);

/* Returns when every job of the phase is done. */
void hone_run_phase(hone_team* team, const hone_phase* phase, void* const* args, char* shared);

/* After the last phase of a run, leaves its helpers and its core to other teams. */
void hone_rest_team(hone_team* team);

/* For a program that runs a team's jobs on threads of its own: how many may take part, and the
 * memory of each. */
int hone_team_size(const hone_team* team);
char* hone_seat_memory(const hone_team* team, int number);

/* By these, a program lends its own pool to the models that it loads. */
typedef struct {
  hone_team* (*create)(int threads, size_t own_bytes);
  void (*destroy)(hone_team* team);
  void (*run)(hone_team* team, const hone_phase* phase, void* const* args, char* shared);
  void (*rest)(hone_team* team);
} hone_pool_functions;

extern const hone_pool_functions hone_own_pool;

/* Aligned to a cache line, and on huge pages if it is large. Release it with free(). */
void* hone_allocate(size_t bytes);

/* A monotonic clock. */
double hone_seconds(void);

#ifdef __cplusplus
}
#endif

#endif
