#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "cpu_features.h"

#include <string.h>

#include "status.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum { EAX, EBX, ECX, EDX, HWCAP, HWCAP2 };
enum { TILE_DATA = 18 };
enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6, SAVES_TILES = 1 << TILE_DATA };

typedef struct {
  const char* name;
  const char* error;
  unsigned leaf, subleaf;
  int source, bit;
  unsigned saved; /* The register state that the operating system must save. */
} feature_test;

#define NAMED(name) name, "this CPU lacks " name "; compile the model for this machine's CPU"
#define NAMED_AMX(name)                                                                        \
  name, "this CPU lacks " name                                                                 \
        ", or the system refuses its use; compile the model with -mattr=-amx-tile, or with a " \
        "variant for a CPU without AMX"

static const feature_test features[] = {
    {NAMED("sse2"), 1, 0, EDX, 26, 0},
    {NAMED("sse3"), 1, 0, ECX, 0, 0},
    {NAMED("ssse3"), 1, 0, ECX, 9, 0},
    {NAMED("sse4.1"), 1, 0, ECX, 19, 0},
    {NAMED("sse4.2"), 1, 0, ECX, 20, 0},
    {NAMED("avx"), 1, 0, ECX, 28, SAVES_YMM},
    {NAMED("avx2"), 7, 0, EBX, 5, SAVES_YMM},
    {NAMED("fma"), 1, 0, ECX, 12, SAVES_YMM},
    {NAMED("f16c"), 1, 0, ECX, 29, SAVES_YMM},
    {NAMED("avxvnni"), 7, 1, EAX, 4, SAVES_YMM},
    {NAMED("avx512f"), 7, 0, EBX, 16, SAVES_ZMM},
    {NAMED("avx512dq"), 7, 0, EBX, 17, SAVES_ZMM},
    {NAMED("avx512bw"), 7, 0, EBX, 30, SAVES_ZMM},
    {NAMED("avx512vl"), 7, 0, EBX, 31, SAVES_ZMM},
    {NAMED("avx512vnni"), 7, 0, ECX, 11, SAVES_ZMM},
    {NAMED("neon"), 0, 0, HWCAP, 1, 0},
    {NAMED("dotprod"), 0, 0, HWCAP, 20, 0},
    {NAMED("avx512bf16"), 7, 1, EAX, 5, SAVES_ZMM},
    {NAMED("fullfp16"), 0, 0, HWCAP, 10, 0},
    {NAMED("i8mm"), 0, 0, HWCAP2, 13, 0},
    {NAMED("bf16"), 0, 0, HWCAP2, 14, 0},
    {NAMED_AMX("amx-int8"), 7, 0, EDX, 25, SAVES_TILES},
    {NAMED_AMX("amx-bf16"), 7, 0, EDX, 22, SAVES_TILES},
};

enum { FEATURE_COUNT = sizeof features / sizeof features[0] };

int hone_feature_index(const char* name) {
  for (int i = 0; i < FEATURE_COUNT; ++i) {
    if (strcmp(features[i].name, name) == 0) return i;
  }
  return -1;
}

const char* hone_feature_name(int feature) {
  return feature >= 0 && feature < FEATURE_COUNT ? features[feature].name : NULL;
}

const char* hone_feature_error(int feature) {
  return feature >= 0 && feature < FEATURE_COUNT ? features[feature].error : NULL;
}

#if defined(__x86_64__)

enum { GET_SUPPORTED_STATE = 0x1021, REQUEST_STATE = 0x1023 };

static int passes(const feature_test* test) {
  enum { XGETBV_ENABLED = 1 << 27 };
  unsigned r[4];
  if (test->source >= HWCAP) return 0;
  if (test->saved == SAVES_TILES) {
    unsigned long long state = 0;
    if (syscall(SYS_arch_prctl, GET_SUPPORTED_STATE, &state) != 0 || !(state & SAVES_TILES))
      return 0;
  } else if (test->saved) {
    if (!__get_cpuid(1, &r[EAX], &r[EBX], &r[ECX], &r[EDX]) || !(r[ECX] & XGETBV_ENABLED)) return 0;
    __asm__ volatile("xgetbv" : "=a"(r[EAX]), "=d"(r[EDX]) : "c"(0));
    if ((r[EAX] & test->saved) != test->saved) return 0;
  }
  return __get_cpuid_count(test->leaf, test->subleaf, &r[EAX], &r[EBX], &r[ECX], &r[EDX]) &&
         (r[test->source] >> test->bit & 1);
}

/* Linux grants the tiles to the whole process: to all its threads, and to the children it forks. */
static int is_granted(const feature_test* test) {
  return test->saved != SAVES_TILES || syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA) == 0;
}

#else

static int passes(const feature_test* test) {
  return test->source >= HWCAP &&
         (getauxval(test->source == HWCAP ? AT_HWCAP : AT_HWCAP2) >> test->bit & 1);
}

static int is_granted(const feature_test* test) { return test->saved != SAVES_TILES; }

#endif

int hone_cpu_has(int feature) {
  return feature >= 0 && feature < FEATURE_COUNT && passes(&features[feature]);
}

int hone_enable_feature(int feature) {
  return hone_cpu_has(feature) && is_granted(&features[feature]);
}

int hone_check_features(const char* const* names) {
  for (; *names; ++names) {
    const int feature = hone_feature_index(*names);
    if (!hone_enable_feature(feature)) return HONE_FIRST_MISSING_FEATURE + feature;
  }
  return HONE_OK;
}
