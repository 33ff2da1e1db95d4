#pragma once

#include "search/rules/draft.h"

namespace hone {

inline int64_t shareOf(int64_t cacheBytes, double share) {
  return static_cast<int64_t>(static_cast<double>(cacheBytes) * share);
}

/// The number of jobs that keeps the target's threads evenly busy; 1 if threads would not pay.
int64_t wantedJobs(const Draft& draft);

/// Chooses how many blocks to cut `axis` into, each a whole number of `unit`s, and returns the
/// loop over them. `preferred` is a number of blocks.
Loop chooseBlocks(Draft& draft, int id, int axis, int64_t unit, int64_t preferred);

/// Chooses blocks for `axes`, preferring about `wanted` in all, taken from the first axes.
std::vector<Loop> spreadBlocks(Draft& draft, int id, const std::vector<int>& axes,
                               const Shape& units, int64_t wanted);

/// The iterations of `blocks`, nested.
int64_t tripsOf(const Stage& stage, const std::vector<Loop>& blocks);

/// Makes the block loops of a root stage parallel, if the target has threads to share them.
void parallelize(const Draft& draft, int id, std::vector<Loop>& blocks);

/// Whether the threads divide the rows of stage `id` rather than its columns.
bool chooseThreadsByRows(Draft& draft, int id, bool preferred);

}  // namespace hone
