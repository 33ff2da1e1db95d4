#include "search/rules/blocks.h"

#include <array>

namespace hone {

int64_t wantedJobs(const Draft& draft) {
  constexpr double kLeastWorkPerJob = 8192;
  constexpr int kJobsPerCore = 8;
  constexpr double kWorkPerResult = 2;  // A load and a store, beside the arithmetic.
  if (draft.target.cores == 1) return 1;
  const double work =
      draft.program().flops() +
      kWorkPerResult * static_cast<double>(draft.stage(draft.output()).type.elements());
  return static_cast<int64_t>(
      std::clamp(work / kLeastWorkPerJob, 1.0, 1.0 * kJobsPerCore * draft.target.cores));
}

Loop chooseBlocks(Draft& draft, int id, int axis, int64_t unit, int64_t preferred) {
  constexpr auto kCounts =
      std::to_array<int64_t>({1, 2, 3, 4, 6, 7, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024});
  const int64_t units = std::max<int64_t>(ceilDiv(draft.stage(id).extent(axis), unit), 1);
  std::vector<int64_t> options;
  for (const int64_t blocks : kCounts) options.push_back(ceilDiv(units, ceilDiv(units, blocks)));
  if (draft.varying && !draft.varies(id, axis)) {
    // A shorter last block would take a second copy of the tiles for all the tails.
    const auto even = std::ranges::find_if(options, [&](int64_t blocks) {
      return blocks >= preferred && 2 * blocks <= 3 * preferred && units % blocks == 0;
    });
    if (even != options.end()) preferred = *even;
  }
  const int64_t blocks = draft.choose(id, fmt::format("blocks{}", axis), options, preferred);
  // A schedule also serves longer runs than its own, and those should be one block too.
  constexpr int64_t kReach = 2;
  const int64_t length =
      blocks == 1 && draft.varies(id, axis) ? kReach * units : ceilDiv(units, blocks);
  return {axis, std::min<int64_t>(length, INT32_MAX / unit) * unit};
}

std::vector<Loop> spreadBlocks(Draft& draft, int id, const std::vector<int>& axes,
                               const Shape& units, int64_t wanted) {
  std::vector<Loop> blocks;
  blocks.reserve(axes.size());
  for (const int axis : axes) {
    blocks.push_back(chooseBlocks(draft, id, axis, units[axis],
                                  ceilDiv(wanted, tripsOf(draft.stage(id), blocks))));
  }
  return blocks;
}

int64_t tripsOf(const Stage& stage, const std::vector<Loop>& blocks) {
  int64_t trips = 1;
  for (const Loop& loop : blocks)
    trips *= std::max<int64_t>(ceilDiv(stage.extent(loop.axis), loop.step), 1);
  return trips;
}

bool chooseThreadsByRows(Draft& draft, int id, bool preferred) {
  if (wantedJobs(draft) == 1) return preferred;
  return draft.chooseForm(id, std::string(kThreadsByRows), {0, 1}, preferred ? 1 : 0) != 0;
}

void parallelize(const Draft& draft, int id, std::vector<Loop>& blocks) {
  if (draft.target.cores == 1 || tripsOf(draft.stage(id), blocks) == 1) return;
  for (Loop& loop : blocks) loop.kind = LoopKind::Parallel;
}

}  // namespace hone
