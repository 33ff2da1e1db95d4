#define _GNU_SOURCE
#include "pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "quota.h"

/* A test defines this as a counter of the queues that threads fill or look into. */
#ifdef HONE_VISIT_QUEUE
void HONE_VISIT_QUEUE(void);
#else
#define HONE_VISIT_QUEUE()
#endif

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, SPINS_PER_YIELD = 128, WORD_BITS = 64 };

/* Long enough to bridge the gap between two kernels; after it a thread sleeps. */
static const double spin_seconds = 500e-6;
/* A caller that has left is likely to come back this soon, so its core is kept for it. */
static const double return_seconds = 2e-3;

typedef struct pool pool;

/* Each thread takes jobs from the front of its own queue, which keeps neighbouring jobs in one
 * cache, and then from the back of the others', so that a delayed thread delays nobody. */
typedef struct member {
  _Alignas(CACHE_LINE) _Atomic uint64_t queue; /* First job in the high half, end in the low. */
  hone_team* team; /* Like all of the team, valid only for whoever holds one of its jobs. */
  int seat;
  atomic_int is_asleep;
  atomic_int is_dismissed; /* Its core is needed, so it does not spin. */
  pool* pool;
  struct member* next_idle;
  pthread_t thread;
} member;

/* Helpers inherit the CPUs of the thread that starts them, so each set of CPUs has a pool. */
struct pool {
  /* The active teams in the high half, and the helpers that they would like in the low. */
  _Alignas(CACHE_LINE) _Atomic uint64_t demand;
  _Atomic uint64_t recent_demand;
  _Atomic double recent_until;
  atomic_int cores;

  _Alignas(CACHE_LINE) pthread_mutex_t mutex; /* For the idle helpers. */
  member* _Atomic idle;

  _Alignas(CACHE_LINE) atomic_int is_stopping;
  cpu_set_t cpus; /* From here on, all is under `pools_mutex`. */
  int teams, helpers, wanted_helpers;
  pool* next;
};

typedef struct {
  member* member;
  char* own;
} seat;

struct hone_team {
  member caller;

  _Alignas(CACHE_LINE) hone_job_function run;
  void* const* args;
  char* shared;
  int words; /* Of `has_jobs`, in this phase. */

  _Alignas(CACHE_LINE) _Atomic int64_t unfinished;
  _Atomic uint64_t has_jobs[CPU_SETSIZE / WORD_BITS]; /* A bit for each seat. */

  _Alignas(CACHE_LINE) pool* pool;
  unsigned forks; /* What `forks_so_far` was when it joined that. */
  int threads, seated, is_active;
  seat seats[];
};

static pthread_mutex_t pools_mutex = PTHREAD_MUTEX_INITIALIZER;
static pool* pools;
/* The forks between this process and the one that loaded the library. */
static unsigned forks_so_far;

/* The child has none of the helpers, and a thread that it lacks may hold a lock for ever. */
static void forget_pools(void) {
  ++forks_so_far;
  pools = NULL;
  pthread_mutex_init(&pools_mutex, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_pools);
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

static void* allocate_zeros(size_t bytes) {
  void* memory = hone_allocate(bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

static void relax(unsigned spins) {
  if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

static int64_t first_of(uint64_t queue) { return (int64_t)(queue >> 32); }
static int64_t end_of(uint64_t queue) { return (int64_t)(queue & UINT32_MAX); }

/* Returns -1 if the queue is empty. */
static int64_t take_job(member* from, int from_front) {
  uint64_t queue = atomic_load(&from->queue);
  uint64_t rest = 0;
  do {
    if (first_of(queue) >= end_of(queue)) return -1;
    rest = from_front ? queue + ((uint64_t)1 << 32) : queue - 1;
  } while (!atomic_compare_exchange_weak(&from->queue, &queue, rest));
  if (first_of(rest) == end_of(rest))
    atomic_fetch_and(&from->team->has_jobs[from->seat / WORD_BITS],
                     ~((uint64_t)1 << from->seat % WORD_BITS));
  return from_front ? first_of(queue) : end_of(rest);
}

/* Returns how many jobs it has done. */
static int64_t drain(member* from, const member* self) {
  HONE_VISIT_QUEUE();
  int64_t done = 0;
  for (int64_t job; (job = take_job(from, from == self)) >= 0; ++done) {
    const hone_team* team = self->team;
    team->run(team->args, team->shared, team->seats[self->seat].own, job);
  }
  return done;
}

/* From the seat after its own on, and only where jobs are left. */
static int64_t steal(const member* self) {
  hone_team* team = self->team;
  const uint64_t later = UINT64_MAX << self->seat % WORD_BITS;
  int64_t done = 0;
  for (int i = 0; i < team->words; ++i) {
    const int word = (self->seat / WORD_BITS + i) % team->words;
    for (uint64_t left = UINT64_MAX; (left &= atomic_load(&team->has_jobs[word])) != 0;) {
      const int bit = __builtin_ctzll(left & later ? left & later : left);
      left &= ~((uint64_t)1 << bit);
      done += drain(team->seats[word * WORD_BITS + bit].member, self);
    }
  }
  return done;
}

static int is_called(member* self) {
  const uint64_t queue = atomic_load(&self->queue);
  return first_of(queue) < end_of(queue) || atomic_load(&self->pool->is_stopping);
}

static void await_call(member* self) {
  const double give_up = hone_seconds() + spin_seconds;
  for (unsigned spins = 1; spins % SPINS_PER_YIELD || hone_seconds() < give_up; ++spins) {
    if (is_called(self)) return;
    if (atomic_load(&self->is_dismissed)) break;
    relax(spins);
  }
  atomic_store(&self->is_asleep, 1);
  if (!is_called(self)) syscall(SYS_futex, &self->is_asleep, FUTEX_WAIT_PRIVATE, 1, NULL);
  atomic_store(&self->is_asleep, 0);
}

static void wake(member* helper) {
  if (atomic_load(&helper->is_asleep) && atomic_exchange(&helper->is_asleep, 0))
    syscall(SYS_futex, &helper->is_asleep, FUTEX_WAKE_PRIVATE, 1);
}

static void* help(void* argument) {
  member* self = argument;
  for (await_call(self); !atomic_load(&self->pool->is_stopping); await_call(self)) {
    /* Its jobs are counted last, so the phase cannot end while it still looks at the team. */
    int64_t done = drain(self, self);
    if (done == 0) continue;
    done += steal(self);
    atomic_fetch_sub(&self->team->unfinished, done);
  }
  return NULL;
}

/* Starts as many as the system grants. They leave signals to the program's threads, but for their
 * own faults, which would else end the process without its handlers. */
static void start_helpers(pool* self) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  for (; self->helpers < self->wanted_helpers && self->helpers + 1 < self->cores; ++self->helpers) {
    member* helper = allocate_zeros(sizeof *helper);
    if (helper) helper->pool = self;
    if (!helper || pthread_create(&helper->thread, NULL, help, helper) != 0) {
      free(helper);
      break;
    }
    pthread_mutex_lock(&self->mutex);
    helper->next_idle = self->idle;
    self->idle = helper;
    pthread_mutex_unlock(&self->mutex);
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void stop_pool(pool* self) {
  pool** link = &pools;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  atomic_store(&self->is_stopping, 1);
  for (member* helper = self->idle; helper; helper = self->idle) {
    self->idle = helper->next_idle;
    wake(helper);
    pthread_join(helper->thread, NULL);
    free(helper);
  }
  pthread_mutex_destroy(&self->mutex);
  free(self);
}

static pool* pool_of_caller(void) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  sched_getaffinity(0, sizeof cpus, &cpus);
  pool* found = pools;
  while (found && !CPU_EQUAL(&found->cpus, &cpus)) found = found->next;
  if (found) return found;
  found = allocate_zeros(sizeof *found);
  if (!found) return NULL;
  pthread_mutex_init(&found->mutex, NULL);
  found->cpus = cpus;
  found->next = pools;
  return pools = found;
}

/* Without memory for a pool, the team works alone. */
static void join_pool(hone_team* team) {
  team->forks = forks_so_far;
  team->seated = 1;
  team->is_active = 0;
  pthread_mutex_lock(&pools_mutex);
  team->pool = pool_of_caller();
  if (team->pool) {
    ++team->pool->teams;
    team->pool->wanted_helpers += team->threads - 1;
    if (team->threads > 1) team->pool->cores = hone_usable_cores();
    start_helpers(team->pool);
  }
  pthread_mutex_unlock(&pools_mutex);
}

/* The helpers return in the opposite order, so that the next run gives each the same seat. */
static void keep_seats(hone_team* team, int seats, int dismisses) {
  if (team->seated <= seats) return;
  pthread_mutex_lock(&team->pool->mutex);
  while (team->seated > seats) {
    member* helper = team->seats[--team->seated].member;
    if (dismisses) atomic_store(&helper->is_dismissed, 1);
    helper->next_idle = team->pool->idle;
    team->pool->idle = helper;
  }
  pthread_mutex_unlock(&team->pool->mutex);
}

static void fill_seats(hone_team* team, int64_t seats) {
  if (team->seated >= seats || !team->pool->idle) return;
  pthread_mutex_lock(&team->pool->mutex);
  for (member* helper; team->seated < seats && (helper = team->pool->idle); ++team->seated) {
    team->pool->idle = helper->next_idle;
    helper->team = team;
    helper->seat = team->seated;
    atomic_store(&helper->is_dismissed, 0);
    team->seats[team->seated].member = helper;
  }
  pthread_mutex_unlock(&team->pool->mutex);
}

static uint64_t demand_of(const hone_team* team) {
  return (uint64_t)1 << 32 | (uint64_t)(team->threads - 1);
}

/* The cores that no caller takes are divided as the teams ask for them. */
static int fair_seats(const hone_team* team) {
  pool* self = team->pool;
  uint64_t demand = self->demand;
  const uint64_t recent = self->recent_demand;
  if (recent > demand && hone_seconds() < self->recent_until) {
    demand = recent;
  } else if (recent > demand) {
    self->recent_demand = 0;
  }
  const int64_t spare = self->cores - first_of(demand);
  if (spare <= 0) return 1;
  return end_of(demand) <= spare ? team->threads
                                 : 1 + (int)((team->threads - 1) * spare / end_of(demand));
}

/* Returns how many threads take part in a phase of that many jobs. */
static int assemble(hone_team* team, int64_t jobs) {
  if (team->forks != forks_so_far) join_pool(team);
  if (!team->pool) return 1;
  if (!team->is_active) atomic_fetch_add(&team->pool->demand, demand_of(team));
  team->is_active = 1;
  if (team->threads == 1 || jobs <= 1) return 1;
  int seats = fair_seats(team);
  if (seats > team->threads) seats = team->threads;
  keep_seats(team, seats, 1);
  fill_seats(team, jobs < seats ? jobs : seats);
  return jobs < team->seated ? (int)jobs : team->seated;
}

void hone_run_phase(hone_team* team, const hone_phase* phase, void* const* args, char* shared) {
  const int seats = assemble(team, phase->jobs);
  if (seats == 1) {
    for (int64_t job = 0; job < phase->jobs; ++job)
      phase->run(args, shared, team->seats[0].own, job);
    return;
  }
  team->run = phase->run;
  team->args = args;
  team->shared = shared;
  team->words = (seats + WORD_BITS - 1) / WORD_BITS;
  for (int word = 0, left = seats; left > 0; ++word, left -= WORD_BITS)
    atomic_store_explicit(&team->has_jobs[word],
                          left < WORD_BITS ? ((uint64_t)1 << left) - 1 : UINT64_MAX,
                          memory_order_relaxed);
  for (int i = 0; i < seats; ++i) {
    HONE_VISIT_QUEUE();
    const uint64_t first = (uint64_t)(phase->jobs * i / seats);
    const uint64_t end = (uint64_t)(phase->jobs * (i + 1) / seats);
    atomic_store_explicit(&team->seats[i].member->queue, first << 32 | end, memory_order_release);
  }
  /* This is also the one barrier between filling the queues and looking for sleepers. */
  atomic_fetch_add(&team->unfinished, phase->jobs);
  for (int i = 1; i < seats; ++i) wake(team->seats[i].member);
  int64_t done = drain(&team->caller, &team->caller);
  done += steal(&team->caller);
  atomic_fetch_sub(&team->unfinished, done);
  for (unsigned spins = 1; atomic_load(&team->unfinished) > 0; ++spins) relax(spins);
}

void hone_rest_team(hone_team* team) {
  if (!team->is_active || team->forks != forks_so_far) return;
  team->is_active = 0;
  keep_seats(team, 1, 0);
  pool* self = team->pool;
  const uint64_t demand = atomic_fetch_sub(&self->demand, demand_of(team));
  if (demand == demand_of(team) || demand < self->recent_demand) return;
  self->recent_until = hone_seconds() + return_seconds;
  self->recent_demand = demand;
}

hone_team* hone_form_team(int threads, size_t own_bytes) {
  const int usable = threads > 1 ? hone_usable_cores() : 1;
  if (threads > usable) threads = usable;
  if (threads > CPU_SETSIZE) threads = CPU_SETSIZE;
  if (threads < 1) threads = 1;
  hone_team* team = allocate_zeros(sizeof *team + (size_t)threads * sizeof(seat));
  if (!team) return NULL;
  while (team->threads < threads && (team->seats[team->threads].own = hone_allocate(own_bytes)))
    ++team->threads;
  if (team->threads == 0) {
    free(team);
    return NULL;
  }
  team->caller.team = team;
  team->seats[0].member = &team->caller;
  join_pool(team);
  return team;
}

void hone_disband_team(hone_team* team) {
  if (!team) return;
  hone_rest_team(team);
  if (team->pool && team->forks == forks_so_far) {
    pthread_mutex_lock(&pools_mutex);
    team->pool->wanted_helpers -= team->threads - 1;
    if (--team->pool->teams == 0) stop_pool(team->pool);
    pthread_mutex_unlock(&pools_mutex);
  }
  for (int i = 0; i < team->threads; ++i) free(team->seats[i].own);
  free(team);
}

int hone_team_size(const hone_team* team) { return team->threads; }

char* hone_seat_memory(const hone_team* team, int number) { return team->seats[number].own; }

const hone_pool_functions hone_own_pool = {hone_form_team, hone_disband_team, hone_run_phase,
                                           hone_rest_team};
