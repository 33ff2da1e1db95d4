/* Greedy non-maximum suppression, hard and soft. */
#include <math.h>

#include "routines.h"

enum { HONE_BOX_BLOCK = 16 };

/* The boxes that are kept lie in blocks, field by field, so that vectors test several at once. */
typedef struct {
  float top[HONE_BOX_BLOCK], left[HONE_BOX_BLOCK], bottom[HONE_BOX_BLOCK], right[HONE_BOX_BLOCK];
  float area[HONE_BOX_BLOCK];
} hone_box_block;

static inline float hone_lesser(float a, float b) { return a < b ? a : b; }
static inline float hone_greater(float a, float b) { return a > b ? a : b; }

static inline int hone_overlaps(const hone_box_block* kept, const float* box, float area,
                                float limit) {
  int hits = 0;
  for (int i = 0; i < HONE_BOX_BLOCK; ++i) {
    const float height = hone_lesser(box[2], kept->bottom[i]) - hone_greater(box[0], kept->top[i]);
    const float width = hone_lesser(box[3], kept->right[i]) - hone_greater(box[1], kept->left[i]);
    const float shared = height * width;
    hits += (height > 0) & (width > 0) & (shared / (area + kept->area[i] - shared) > limit);
  }
  return hits;
}

static inline void hone_keep_box(hone_box_block* blocks, int64_t kept, const float* box,
                                 float area) {
  static const hone_box_block empty = {{0}, {0}, {0}, {0}, {0}};
  hone_box_block* block = &blocks[kept / HONE_BOX_BLOCK];
  const int64_t at = kept % HONE_BOX_BLOCK;
  if (at == 0) *block = empty;
  block->top[at] = box[0];
  block->left[at] = box[1];
  block->bottom[at] = box[2];
  block->right[at] = box[3];
  block->area[at] = area;
}

/* Ranks the `limit` best scores, or else all, as far as they exceed `least`. Returns their number.
 */
static inline int64_t hone_rank_boxes(const float* scores, int64_t count, float least,
                                      int64_t limit, hone_entry* ranked) {
  int64_t candidates = 0;
  if (limit < count) {
    hone_best_of_row(HONE_FLOAT32, scores, count, limit, 1, ranked);
    for (int64_t i = 0; i < limit; ++i) {
      if (scores[ranked[i].position] > least) ranked[candidates++] = ranked[i];
    }
    return candidates;
  }
  for (int64_t i = 0; i < count; ++i) {
    if (!(scores[i] > least)) continue;
    ranked[candidates].position = i;
    hone_load_keys(HONE_FLOAT32, scores, i, 1, 1, &ranked[candidates++].key);
  }
  hone_sort_entries(ranked, candidates, ranked + count);
  return candidates;
}

static inline int64_t hone_keep_boxes(const float* boxes, const hone_entry* ranked,
                                      int64_t candidates, int64_t most, float overlap,
                                      hone_box_block* blocks, int64_t* positions) {
  int64_t kept = 0;
  for (int64_t i = 0; i < candidates && kept < most; ++i) {
    const float* box = boxes + ranked[i].position * 4;
    const float area = (box[2] - box[0]) * (box[3] - box[1]);
    int64_t tested = 0;
    while (tested < kept && !hone_overlaps(&blocks[tested / HONE_BOX_BLOCK], box, area, overlap))
      tested += HONE_BOX_BLOCK;
    if (tested < kept) continue;
    hone_keep_box(blocks, kept, box, area);
    positions[kept++] = ranked[i].position;
  }
  return kept;
}

HONE_ROUTINE void hone_suppress(void* const* args, const int64_t* sizes, char* scratch) {
  const int64_t images = sizes[0], classes = sizes[1], count = sizes[2], room = sizes[3];
  const float overlap = ((const float*)args[2])[0], least_score = ((const float*)args[2])[1];
  const int64_t wanted = *(const int64_t*)args[3], most = wanted < room ? wanted : room;
  hone_entry* ranked = (hone_entry*)scratch;
  /* Once the boxes are ranked, the sort's spare room is free. */
  hone_box_block* blocks = (hone_box_block*)(ranked + count);
  for (int64_t group = 0; group < images * classes; ++group) {
    const float* boxes = (const float*)args[0] + group / classes * count * 4;
    const float* scores = (const float*)args[1] + group * count;
    int64_t* positions = (int64_t*)args[4] + group * room;
    int64_t eligible = 0, kept = 0;
    for (int64_t i = 0; i < count; ++i) eligible += scores[i] > least_score;
    /* The best few of many are mostly enough. */
    for (int64_t few = 4 * most; most > 0; few *= 8) {
      const int64_t limit = 16 * few < eligible ? few : count;
      const int64_t candidates = hone_rank_boxes(scores, count, least_score, limit, ranked);
      kept = hone_keep_boxes(boxes, ranked, candidates, most, overlap, blocks, positions);
      if (kept == most || limit == count) break;
    }
    while (kept < room) positions[kept++] = -1;
  }
}

static inline float hone_overlap_of(const float* a, const float* b) {
  const float height = hone_lesser(a[2], b[2]) - hone_greater(a[0], b[0]);
  const float width = hone_lesser(a[3], b[3]) - hone_greater(a[1], b[1]);
  if (!(height > 0 && width > 0)) return 0;
  const float both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
  return height * width / (both - height * width);
}

HONE_ROUTINE void hone_suppress_softly(void* const* args, const int64_t* sizes, char* scratch) {
  const float *boxes = (const float*)args[0], *limits = (const float*)args[2];
  const float decay = limits[2] > 0 ? -0.5F / limits[2] : 0;
  const int64_t room = sizes[1], wanted = *(const int64_t*)args[3];
  double* rows = (double*)args[4];
  hone_scored_box* open = (hone_scored_box*)scratch;
  int64_t left = 0;
  for (int64_t i = 0; i < sizes[0]; ++i) {
    const hone_scored_box box = {i, ((const float*)args[1])[i]};
    if (box.score > limits[1]) open[left++] = box;
  }
  for (int64_t kept = 0; kept < room; ++kept) {
    hone_scored_box best = {-1, 0};
    if (kept >= wanted) left = 0;
    for (int64_t i = 0; i < left; ++i) {
      if (i == 0 || open[i].score > best.score) best = open[i];
    }
    rows[2 * kept] = (double)best.position;
    rows[2 * kept + 1] = best.score;
    int64_t staying = 0;
    for (int64_t i = 0; i < left; ++i) {
      hone_scored_box box = open[i];
      const float overlap = hone_overlap_of(boxes + 4 * best.position, boxes + 4 * box.position);
      if (box.position == best.position || overlap > limits[0]) continue;
      if (overlap > 0) box.score *= expf(decay * overlap * overlap);
      if (box.score > limits[1]) open[staying++] = box;
    }
    left = staying;
  }
}
