#define _GNU_SOURCE
#include "quota.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What a group's folder allows; 0 for no limit. */
typedef int64_t (*limit_reader)(const char* folder);

static int lists_name(const char* list, const char* name) {
  const size_t length = strlen(name);
  for (const char* at = list;; ++at) {
    if (strncmp(at, name, length) == 0 && (at[length] == ',' || at[length] == '\0')) return 1;
    at = strchr(at, ',');
    if (!at) return 0;
  }
}

/* The number at that position in a file, or 0. With a new glibc, scanf would need a new one too. */
static int64_t number_in(const char* folder, const char* name, int position) {
  char text[PATH_MAX];
  FILE* file =
      snprintf(text, sizeof text, "%s/%s", folder, name) < PATH_MAX ? fopen(text, "re") : NULL;
  if (!file) return 0;
  const char* at = fgets(text, sizeof text, file);
  fclose(file);
  for (; at && position > 0; --position) at = strchr(at, ' ') ? strchr(at, ' ') + 1 : NULL;
  uint64_t number = 0;
  for (; at && *at >= '0' && *at <= '9'; ++at) number = 10 * number + (uint64_t)(*at - '0');
  return (int64_t)number;
}

/* This process's group in the hierarchy of `controller`, or in that of version 2 if it is empty. */
static void find_own_group(const char* controller, char* group) {
  char line[PATH_MAX];
  FILE* file = fopen("/proc/self/cgroup", "re");
  *group = '\0';
  while (file && fgets(line, sizeof line, file)) {
    char* rest = line;
    strsep(&rest, ":");
    const char* controllers = strsep(&rest, ":");
    if (rest && lists_name(controllers, controller))
      snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n"));
  }
  if (file) fclose(file);
}

/* The limits of this process's group and of those above it all hold. */
static int64_t least_in_mount(char* line, const char* controller, limit_reader limit_of,
                              int64_t least) {
  enum { ROOT = 3, POINT = 4, FIELDS = 5, TYPE = 0, OPTIONS = 2, LAST_FIELDS = 3 };
  char* tail = strstr(line, " - ");
  if (!tail) return least;
  tail += strlen(" - ");
  const char *mount[FIELDS], *system[LAST_FIELDS];
  for (int i = 0; i < LAST_FIELDS; ++i) system[i] = strsep(&tail, " \n");
  for (int i = 0; i < FIELDS; ++i) mount[i] = strsep(&line, " ");
  if (!mount[POINT] || !system[OPTIONS]) return least;
  const int is_unified = strcmp(system[TYPE], "cgroup2") == 0;
  if (!is_unified &&
      (strcmp(system[TYPE], "cgroup") != 0 || !lists_name(system[OPTIONS], controller)))
    return least;
  char group[PATH_MAX], folder[2 * PATH_MAX];
  find_own_group(is_unified ? "" : controller, group);
  const size_t root = strcmp(mount[ROOT], "/") == 0 ? 0 : strlen(mount[ROOT]);
  const int is_below =
      strncmp(group, mount[ROOT], root) == 0 && group[root] == '/' && !strstr(group, "/..");
  snprintf(folder, sizeof folder, "%s%s/", mount[POINT], is_below ? group + root : "");
  while (strlen(folder) > strlen(mount[POINT])) {
    *strrchr(folder, '/') = '\0';
    const int64_t limit = limit_of(folder);
    if (limit > 0 && limit < least) least = limit;
  }
  return least;
}

static int64_t least_limit(const char* controller, limit_reader limit_of, int64_t least) {
  FILE* mounts = fopen("/proc/self/mountinfo", "re");
  char* line = NULL;
  for (size_t room = 0; mounts && getline(&line, &room, mounts) > 0;)
    least = least_in_mount(line, controller, limit_of, least);
  free(line);
  if (mounts) fclose(mounts);
  return least;
}

/* A group has the files of one version only, so the other's terms are 0. */
static int64_t cores_of(const char* folder) {
  const int64_t quota = number_in(folder, "cpu.max", 0) + number_in(folder, "cpu.cfs_quota_us", 0);
  const int64_t period =
      number_in(folder, "cpu.max", 1) + number_in(folder, "cpu.cfs_period_us", 0);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

static int64_t memory_of(const char* folder) {
  return number_in(folder, "memory.max", 0) + number_in(folder, "memory.limit_in_bytes", 0);
}

int hone_usable_cores(void) {
  cpu_set_t mask;
  const long cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)least_limit("cpu", cores_of, cores > 0 ? cores : 1);
}

int64_t hone_usable_memory(void) {
  return least_limit("memory", memory_of, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}
