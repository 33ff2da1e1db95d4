/* A mapped file would follow a `cp` over it, and end the process while it is short. So the copy is
 * a System V segment that is marked for removal at once. Linux lets others attach such a segment,
 * and frees it with its last user, however that ends. */
#define _GNU_SOURCE
#include "shared_params.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum {
  PAGE = 4096,
  LEAST_SHARED_BYTES = 64 << 10,
  /* The last kernel prefetches past its weights, which is slow wherever no page is present. */
  LONGEST_TAIL = 256 << 10,
  MOST_WAITS = 5000,
  WAIT_MICROSECONDS = 2000,
  OWNER_ONLY = 0600
};

/* A segment is the parameters, their tail, and this flag. */
static atomic_char* is_filled(hone_mapping copy, size_t size) {
  return (atomic_char*)(copy.data + size - 1);
}

/* Puts a new segment over `copy`. Where the system gives none, that stays private and this is -1.
 */
static int create_segment(hone_mapping copy, size_t size) {
  const int id = shmget(IPC_PRIVATE, size, OWNER_ONLY | SHM_NORESERVE);
  if (id < 0) return -1;
  const int is_attached = shmat(id, copy.data, SHM_REMAP) == copy.data;
  shmctl(id, IPC_RMID, NULL);
  return is_attached ? id : -1;
}

/* A filled segment with this header. `is_coming` tells whether one before `own` is being filled. */
static hone_mapping find_segment(const char* header, size_t size, int own, int* is_coming) {
  struct shmid_ds segment;
  const int last = shmctl(0, SHM_INFO, &segment);
  for (int slot = 0; slot <= last; ++slot) {
    const int id = shmctl(slot, SHM_STAT, &segment);
    if (id < 0 || id == own || segment.shm_segsz != size || segment.shm_perm.cuid != geteuid() ||
        segment.shm_perm.mode != (SHM_DEST | OWNER_ONLY))
      continue;
    const hone_mapping copy = hone_map_zeros(size, 1);
    if (copy.data && shmat(id, copy.data, SHM_REMAP | SHM_RDONLY) == copy.data &&
        memcmp(copy.data, header, HONE_PARAMS_HEADER_BYTES) == 0) {
      if (atomic_load(is_filled(copy, size))) return copy;
      if (id < own) *is_coming = 1;
    }
    hone_unmap(copy);
  }
  return (hone_mapping){NULL, NULL, 0};
}

/* Of processes that start together, the first fills its segment and the others wait for that. */
static hone_mapping await_segment(const char* header, size_t size, int own) {
  for (int waits = 0;; ++waits) {
    int is_coming = 0;
    const hone_mapping found = find_segment(header, size, own, &is_coming);
    if (found.data || !is_coming || waits == MOST_WAITS) return found;
    usleep(WAIT_MICROSECONDS);
  }
}

/* Reads on for as long as `known` has the same. At a difference, `own` gets all that has been read.
 * Returns how much that is, or 0 if there is no difference. */
static size_t read_while_equal(const char* known, size_t bytes, hone_reader read, void* source,
                               char* own) {
  char piece[16384];
  for (size_t at = HONE_PARAMS_HEADER_BYTES; at < bytes; at += sizeof piece) {
    const size_t wanted = bytes - at < sizeof piece ? bytes - at : sizeof piece;
    const size_t size = read(source, piece, wanted);
    if (size == wanted && memcmp(piece, known + at, size) == 0) continue;
    memcpy(own, known, at);
    memcpy(own + at, piece, size);
    return at + size;
  }
  return 0;
}

static int fill(char* own, size_t at, size_t bytes, hone_reader read, void* source) {
  while (at < bytes) {
    const size_t page = at - at % HONE_HUGE_PAGE_BYTES;
    const size_t end = bytes - page < HONE_HUGE_PAGE_BYTES ? bytes : page + HONE_HUGE_PAGE_BYTES;
    /* Shared memory gets huge pages only on request, and only where it has a page already. */
    own[at] = 0;
    madvise(own + page, end - page, MADV_COLLAPSE);
    if (read(source, own + at, end - at) != end - at) return HONE_PARAMS_SHORT;
    at = end;
  }
  return HONE_OK;
}

int hone_share_params(const char* header, size_t bytes, hone_reader read, void* source,
                      hone_mapping* out) {
  const size_t size = bytes + (bytes < LONGEST_TAIL ? bytes : LONGEST_TAIL);
  *out = hone_map_zeros(size, 1);
  if (!out->data) return HONE_NO_MEMORY;
  const int own = bytes < LEAST_SHARED_BYTES ? -1 : create_segment(*out, size);
  memcpy(out->data, header, HONE_PARAMS_HEADER_BYTES);
  size_t unread = HONE_PARAMS_HEADER_BYTES;
  hone_mapping spare = own < 0 ? (hone_mapping){NULL, NULL, 0} : await_segment(header, size, own);
  if (spare.data) unread = read_while_equal(spare.data, bytes, read, source, out->data);
  if (unread == 0) {
    const hone_mapping theirs = spare;
    spare = *out;
    *out = theirs;
  }
  hone_unmap(spare);
  if (unread != 0) {
    if (fill(out->data, unread, bytes, read, source) != HONE_OK) return HONE_PARAMS_SHORT;
    atomic_store(is_filled(*out, size), 1);
    mprotect(out->data, size, PROT_READ);
  }
  for (size_t at = bytes; at < size; at += PAGE) (void)*(const volatile char*)(out->data + at);
  return HONE_OK;
}
