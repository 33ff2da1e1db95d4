/* Sorting, and picking the best or the true among many. */
#include <float.h>
#include <string.h>

#include "routines.h"

/* Up to this many entries, insertion beats a pass over all buckets. */
enum { HONE_FEW_ENTRIES = 48 };

static inline uint64_t hone_key_of_float(float value) {
  uint32_t bits = 0;
  value += 0.0F; /* So that both zeros tie. */
  memcpy(&bits, &value, sizeof bits);
  return value != value ? UINT32_MAX : bits ^ ((0 - (bits >> 31)) | UINT32_C(1) << 31);
}

static inline uint64_t hone_key_of_double(double value) {
  uint64_t bits = 0;
  value += 0.0;
  memcpy(&bits, &value, sizeof bits);
  return value != value ? UINT64_MAX : bits ^ ((0 - (bits >> 63)) | UINT64_C(1) << 63);
}

HONE_ROUTINE void hone_load_keys(int64_t type, const void* elements, int64_t first, int64_t count,
                                 int descends, uint64_t* keys) {
  const uint64_t flip = descends ? UINT64_MAX : 0;
  if (type == HONE_FLOAT32) {
    for (int64_t i = 0; i < count; ++i)
      keys[i] = hone_key_of_float(((const float*)elements)[first + i]) ^ flip;
  } else if (type == HONE_FLOAT64) {
    for (int64_t i = 0; i < count; ++i)
      keys[i] = hone_key_of_double(((const double*)elements)[first + i]) ^ flip;
  } else if (type == HONE_INT32) {
    for (int64_t i = 0; i < count; ++i)
      keys[i] = (((const uint32_t*)elements)[first + i] ^ UINT32_C(1) << 31) ^ flip;
  } else {
    const uint64_t sign = type == HONE_INT64 ? UINT64_C(1) << 63 : 0;
    for (int64_t i = 0; i < count; ++i)
      keys[i] = ((const uint64_t*)elements)[first + i] ^ sign ^ flip;
  }
}

/* Among the `count` sorted entries before it, after those that tie with it. */
static inline void hone_insert_entry(hone_entry* entries, int64_t count, hone_entry entry) {
  for (; count > 0 && entries[count - 1].key > entry.key; --count)
    entries[count] = entries[count - 1];
  entries[count] = entry;
}

HONE_ROUTINE void hone_sort_entries(hone_entry* entries, int64_t count, hone_entry* spare) {
  if (count <= HONE_FEW_ENTRIES) {
    for (int64_t i = 1; i < count; ++i) hone_insert_entry(entries, i, entries[i]);
    return;
  }
  uint64_t differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= entries[i].key ^ entries[0].key;
  hone_entry *from = entries, *to = spare, *buckets = spare + count;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 255) == 0) continue;
    memset(buckets, 0, HONE_SORT_BUCKETS * sizeof *buckets);
    for (int64_t i = 0; i < count; ++i) ++buckets[from[i].key >> shift & 255].key;
    for (int digit = 1; digit < HONE_SORT_BUCKETS; ++digit)
      buckets[digit].position = buckets[digit - 1].position + (int64_t)buckets[digit - 1].key;
    for (int64_t i = 0; i < count; ++i)
      to[buckets[from[i].key >> shift & 255].position++] = from[i];
    hone_entry* sorted = to;
    to = from;
    from = sorted;
  }
  if (from != entries) memcpy(entries, from, (size_t)count * sizeof *entries);
}

/* Most chunks of a long row hold nothing better than `bar`, which vectors see at a glance. */
static inline int hone_may_beat(const float* chunk, float bar, float sign) {
  int behind = 0;
  for (int i = 0; i < HONE_CHUNK; ++i) behind += chunk[i] * sign <= bar * sign;
  return behind < HONE_CHUNK;
}

/* Looks for a value that `k` of the row beat, and few more: just behind the k-th best of the
 * winners of about 2k groups. Returns whether there is one. */
static inline int hone_find_bar(const float* row, int64_t length, int64_t k, float sign,
                                hone_entry* scratch, float* bar) {
  const int64_t groups = (2 * k + 15) / 16 * 16;
  if (length < 8 * groups) return 0;
  float* restrict winners = (float*)scratch;
  uint32_t* restrict keys = (uint32_t*)(winners + groups);
  for (int64_t i = 0; i < groups; ++i) winners[i] = -FLT_MAX;
  for (const float* part = row; part + groups <= row + length; part += groups) {
    for (int64_t i = 0; i < groups; ++i)
      winners[i] = part[i] * sign > winners[i] ? part[i] * sign : winners[i];
  }
  for (int64_t i = 0; i < groups; ++i) keys[i] = (uint32_t)hone_key_of_float(winners[i]);
  /* Its key, bit by bit. The last bits would hardly tighten it. */
  uint32_t key = 0;
  for (uint32_t bit = UINT32_C(1) << 31; bit >= 1 << 16; bit >>= 1) {
    uint32_t above = 0;
    for (int64_t i = 0; i < groups; ++i) above += keys[i] > (key | bit);
    if (above >= k) key |= bit;
  }
  const uint32_t bits = key >> 31 ? key ^ UINT32_C(1) << 31 : ~key;
  memcpy(bar, &bits, sizeof bits);
  const int is_usable = *bar > -FLT_MAX && *bar != 0;
  *bar *= sign;
  return is_usable;
}

/* Gathers candidates, and cuts them back to the best `k` whenever there are twice as many. */
HONE_ROUTINE void hone_best_of_row(int64_t type, const void* row, int64_t length, int64_t k,
                                   int descends, hone_entry* best) {
  const int inserts = k <= HONE_FEW_ENTRIES, is_float = type == HONE_FLOAT32;
  const float sign = descends ? 1.0F : -1.0F;
  const float* floats = (const float*)row;
  int64_t held = 0;
  float bar = 0;
  uint64_t bar_key = 0;
  int has_bar = is_float && hone_find_bar(floats, length, k, sign, best, &bar);
  hone_load_keys(HONE_FLOAT32, &bar, 0, 1, descends, &bar_key);
  for (int64_t first = 0; first < length; first += HONE_CHUNK) {
    const int64_t count = length - first < HONE_CHUNK ? length - first : HONE_CHUNK;
    if (is_float && has_bar && count == HONE_CHUNK && !hone_may_beat(floats + first, bar, sign))
      continue;
    uint64_t keys[HONE_CHUNK];
    hone_load_keys(type, row, first, count, descends, keys);
    for (int64_t i = 0; i < count; ++i) {
      if (keys[i] >= bar_key && has_bar) continue;
      const hone_entry entry = {keys[i], first + i};
      if (inserts) {
        hone_insert_entry(best, held < k ? held++ : k - 1, entry);
        if (held < k) continue;
      } else {
        best[held++] = entry;
        if (held < 2 * k) continue;
        hone_sort_entries(best, held, best + held);
        held = k;
      }
      has_bar = 1;
      bar_key = best[k - 1].key;
      if (is_float) bar = floats[best[k - 1].position];
    }
  }
  if (!inserts) hone_sort_entries(best, held, best + held);
}

HONE_ROUTINE void hone_top_k(void* const* args, const int64_t* sizes, char* scratch) {
  const int64_t rows = sizes[0], length = sizes[1], k = sizes[2], type = sizes[3];
  const int64_t bytes = length * (type == HONE_FLOAT32 || type == HONE_INT32 ? 4 : 8);
  hone_entry* best = (hone_entry*)scratch;
  int64_t* positions = (int64_t*)args[1];
  for (int64_t row = 0; row < rows && k > 0; ++row) {
    hone_best_of_row(type, (const char*)args[0] + row * bytes, length, k, sizes[4] != 0, best);
    for (int64_t i = 0; i < k; ++i) positions[row * k + i] = best[i].position;
  }
}

/* One stable sort for each column, from the last to the first. */
HONE_ROUTINE void hone_sort_rows(void* const* args, const int64_t* sizes, char* scratch) {
  const int64_t rows = sizes[0], columns = sizes[1], type = sizes[2];
  hone_entry* entries = (hone_entry*)scratch;
  for (int64_t row = 0; row < rows; ++row) entries[row].position = row;
  for (int64_t column = columns - 1; column >= 0; --column) {
    for (hone_entry* entry = entries; entry < entries + rows; ++entry)
      hone_load_keys(type, args[0], entry->position * columns + column, 1, 0, &entry->key);
    hone_sort_entries(entries, rows, entries + rows);
  }
  for (int64_t row = 0; row < rows; ++row) ((int64_t*)args[1])[row] = entries[row].position;
}

HONE_ROUTINE void hone_find(void* const* args, const int64_t* sizes, char* scratch) {
  const uint8_t* mask = (const uint8_t*)args[0];
  int64_t* positions = (int64_t*)args[1] + 1;
  const int64_t length = sizes[0];
  int64_t found = 0;
  (void)scratch;
  for (int64_t i = 0; i < length; ++i) {
    positions[found] = i;
    found += mask[i] != 0;
  }
  positions[-1] = found;
}
