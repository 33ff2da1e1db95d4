#include "params.h"

#include <stdio.h>
#include <string.h>

/* Each step is a bijection of the sum and of the word, so no change of one word goes unseen. */
static uint64_t mix(uint64_t sum, uint64_t word) {
  sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
  return (sum ^ sum >> 32) + 1;
}

/* Every piece but the last must be a multiple of 8 bytes. */
static uint64_t add_piece(uint64_t sum, const char* bytes, size_t size) {
  size_t at = 0;
  for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    sum = mix(sum, word);
  }
  for (; at < size; ++at) sum = mix(sum, (unsigned char)bytes[at]);
  return sum;
}

uint64_t hone_params_sum(const char* header, const char* constants, size_t constant_bytes) {
  return add_piece(add_piece(0, header, HONE_PARAMS_HEADER_BYTES), constants, constant_bytes);
}

int hone_params_checksum(const char* path, uint64_t* sum) {
  FILE* file = path ? fopen(path, "rbe") : NULL;
  if (!file) return HONE_PARAMS_UNREADABLE;
  char piece[16384];
  *sum = 0;
  for (size_t size = sizeof piece; size == sizeof piece;) {
    size = fread(piece, 1, sizeof piece, file);
    *sum = add_piece(*sum, piece, size);
  }
  const int status = ferror(file) ? HONE_PARAMS_UNREADABLE : 0;
  fclose(file);
  return status;
}
