/* What the random numbers of an operator without a seed start from. */
#ifndef HONE_RUNTIME_SEED_H_
#define HONE_RUNTIME_SEED_H_

#include <stdint.h>
#include <stdio.h>
#include <time.h>

/* The clock tells model objects apart even where there is no /dev. */
static inline uint64_t hone_fresh_seed(void) {
  uint64_t seed = 0;
  FILE* source = fopen("/dev/urandom", "rbe");
  if (source && fread(&seed, sizeof seed, 1, source) != 1) seed = 0;
  if (source) fclose(source);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return seed + ((uint64_t)now.tv_sec << 32) + (uint64_t)now.tv_nsec;
}

#endif
