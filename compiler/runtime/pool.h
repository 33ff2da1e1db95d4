/* The threads and memory that kernels run on, in a deployed model and in the tuning worker. */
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

typedef struct hone_pool hone_pool;

/* Uses at most as many threads as the process has usable cores, the caller's included.
 * Returns NULL if there is no memory. */
hone_pool* hone_pool_create(int threads, size_t own_bytes);
void hone_pool_destroy(hone_pool* pool);

/* In the child of a fork, which has none of the pool's threads, starts them again. */
void hone_pool_follow_fork(hone_pool* pool);

/* Returns when every job of the phase is done. */
void hone_pool_run(hone_pool* pool, const hone_phase* phase, void* const* args, char* shared);

/* Aligned to a cache line, and on huge pages if it is large. Release it with free(). */
void* hone_allocate(size_t bytes);

/* A monotonic clock. */
double hone_seconds(void);

#ifdef __cplusplus
}
#endif

#endif
