#define _GNU_SOURCE
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "quota.h"

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, SPINS_PER_YIELD = 128 };

/* Long enough to bridge the gap between two kernels; after it a thread sleeps. */
static const double spin_seconds = 500e-6;

/* Each thread takes jobs from the front of its own queue, which keeps neighbouring jobs in one
 * cache, and then from the back of the others', so that a delayed thread delays nobody. */
typedef struct {
  _Alignas(CACHE_LINE) _Atomic uint64_t queue; /* First job in the high half, end in the low. */
  hone_pool* pool;
  char* own;
  pthread_t thread;
} member;

struct hone_pool {
  /* Valid for whoever holds a job: the next phase cannot start before that job is counted. */
  hone_job_function run;
  void* const* args;
  char* shared;

  atomic_uint generation;
  atomic_int sleepers;
  atomic_int stopping;
  int size;
  size_t own_bytes;
  unsigned forks; /* What `forks_so_far` was when its threads started. */
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  _Alignas(CACHE_LINE) _Atomic int64_t unfinished;
  member members[];
};

/* The forks between this process and the one that loaded the library. */
static unsigned forks_so_far;

static void count_fork(void) { ++forks_so_far; }

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, count_fork);
}

double hone_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void* hone_allocate(size_t bytes) {
  const int huge = bytes >= HUGE_PAGE / 2;
  const size_t alignment = huge ? HUGE_PAGE : CACHE_LINE;
  const size_t size = (bytes / alignment + 1) * alignment;
  void* memory = aligned_alloc(alignment, size);
  if (memory && huge) madvise(memory, size, MADV_HUGEPAGE);
  return memory;
}

static void relax(unsigned spins) {
  if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

/* Returns -1 if the queue is empty. */
static int64_t take_job(member* from, int from_front) {
  uint64_t queue = atomic_load(&from->queue);
  for (;;) {
    const int64_t first = (int64_t)(queue >> 32);
    const int64_t end = (int64_t)(queue & UINT32_MAX);
    if (first >= end) return -1;
    const uint64_t rest = from_front ? queue + ((uint64_t)1 << 32) : queue - 1;
    if (atomic_compare_exchange_weak(&from->queue, &queue, rest))
      return from_front ? first : end - 1;
  }
}

static void work(hone_pool* pool, member* self) {
  int64_t done = 0;
  for (int i = 0; i < pool->size; ++i) {
    member* from = &pool->members[(self - pool->members + i) % pool->size];
    for (int64_t job; (job = take_job(from, from == self)) >= 0; ++done) {
      pool->run(pool->args, pool->shared, self->own, job);
    }
  }
  if (done) atomic_fetch_sub(&pool->unfinished, done);
}

static void await_phase(hone_pool* pool, unsigned seen) {
  const double give_up = hone_seconds() + spin_seconds;
  for (unsigned spins = 1; spins % SPINS_PER_YIELD || hone_seconds() < give_up; ++spins) {
    if (atomic_load(&pool->generation) != seen) return;
    relax(spins);
  }
  pthread_mutex_lock(&pool->mutex);
  atomic_fetch_add(&pool->sleepers, 1);
  while (atomic_load(&pool->generation) == seen) pthread_cond_wait(&pool->wake, &pool->mutex);
  atomic_fetch_sub(&pool->sleepers, 1);
  pthread_mutex_unlock(&pool->mutex);
}

static void announce(hone_pool* pool) {
  atomic_fetch_add(&pool->generation, 1);
  if (!atomic_load(&pool->sleepers)) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

static void* helper(void* argument) {
  member* self = argument;
  hone_pool* pool = self->pool;
  for (unsigned seen = 0;;) {
    await_phase(pool, seen);
    seen = atomic_load(&pool->generation);
    if (atomic_load(&pool->stopping)) return NULL;
    work(pool, self);
  }
}

/* Starts as many helpers as the system grants. They leave signals to the program's threads. */
static void start_helpers(hone_pool* pool, int threads) {
  pool->size = 1;
  pool->forks = forks_so_far;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  for (; pool->size < threads; ++pool->size) {
    member* next = &pool->members[pool->size];
    next->pool = pool;
    next->own = hone_allocate(pool->own_bytes);
    if (!next->own || pthread_create(&next->thread, NULL, helper, next) != 0) {
      free(next->own);
      break;
    }
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

hone_pool* hone_pool_create(int threads, size_t own_bytes) {
  const int usable = threads > 1 ? hone_usable_cores() : 1;
  if (threads > usable) threads = usable;
  if (threads < 1) threads = 1;
  const size_t bytes = sizeof(hone_pool) + (size_t)threads * sizeof(member);
  hone_pool* pool = hone_allocate(bytes);
  if (!pool) return NULL;
  memset(pool, 0, bytes);
  pool->members[0].own = hone_allocate(own_bytes);
  if (!pool->members[0].own) {
    free(pool);
    return NULL;
  }
  pool->own_bytes = own_bytes;
  start_helpers(pool, threads);
  return pool;
}

void hone_pool_follow_fork(hone_pool* pool) {
  if (pool->forks == forks_so_far) return;
  for (int i = 0; i < pool->size; ++i) {
    atomic_store(&pool->members[i].queue, 0);
    if (i > 0) free(pool->members[i].own);
  }
  atomic_store(&pool->sleepers, 0);
  /* Otherwise the new helpers would look for jobs while the pool still grows. */
  atomic_store(&pool->generation, 0);
  start_helpers(pool, pool->size);
}

static void stop_helpers(hone_pool* pool) {
  atomic_store(&pool->stopping, 1);
  announce(pool);
  for (int i = 1; i < pool->size; ++i) pthread_join(pool->members[i].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
}

void hone_pool_destroy(hone_pool* pool) {
  if (!pool) return;
  /* After a fork, the threads are the parent's, and one of them may hold the lock for ever. */
  if (pool->forks == forks_so_far) stop_helpers(pool);
  for (int i = 0; i < pool->size; ++i) free(pool->members[i].own);
  free(pool);
}

void hone_pool_run(hone_pool* pool, const hone_phase* phase, void* const* args, char* shared) {
  if (pool->size == 1 || phase->jobs == 1) {
    for (int64_t job = 0; job < phase->jobs; ++job)
      phase->run(args, shared, pool->members[0].own, job);
    return;
  }
  pool->run = phase->run;
  pool->args = args;
  pool->shared = shared;
  atomic_store(&pool->unfinished, phase->jobs);
  for (int i = 0; i < pool->size; ++i) {
    const uint64_t first = (uint64_t)(phase->jobs * i / pool->size);
    const uint64_t end = (uint64_t)(phase->jobs * (i + 1) / pool->size);
    atomic_store(&pool->members[i].queue, first << 32 | end);
  }
  announce(pool);
  work(pool, &pool->members[0]);
  for (unsigned spins = 1; atomic_load(&pool->unfinished) > 0; ++spins) relax(spins);
}
