#include "tuner/apply/stored_trace.h"

namespace hone {
namespace {

constexpr double kMostSlowdown = 100;
constexpr double kFreeCycles = 1e6;
constexpr int64_t kMostGrowth = 16;
constexpr int64_t kFreeBytes = int64_t{256} << 20;
constexpr int kFreeSteps = 200;

/// Of scratch and of constants as they are laid out.
int64_t bytesOf(const Kernel& kernel) {
  int64_t bytes = kernel.sharedBytes + kernel.privateBytes;
  for (const Buffer& buffer : kernel.buffers)
    bytes += buffer.storage == Buffer::Storage::Constant
                 ? buffer.elements * info(buffer.dtype).bytes
                 : 0;
  return bytes;
}

}  // namespace

Result<Candidate> replayStored(const SearchSpace& space, const std::string& trace,
                               const Candidate& standard) {
  return attempt([&] {
    Trace parsed = std::move(*parseTrace(trace));
    require(count(parsed.steps) <=
                kFreeSteps + kMostGrowth * (count(standard.trace.steps) + space.program().size()),
            "it has far more steps than this function needs");
    Candidate candidate = std::move(*space.replay(std::move(parsed)));
    require(candidate.features.estimatedCycles <=
                kFreeCycles + kMostSlowdown * standard.features.estimatedCycles,
            "it would take over {} times as long as the default schedule", kMostSlowdown);
    require(bytesOf(candidate.kernel) <= kFreeBytes + kMostGrowth * bytesOf(standard.kernel),
            "it would take over {} times the memory of the default schedule", kMostGrowth);
    return candidate;
  });
}

}  // namespace hone
