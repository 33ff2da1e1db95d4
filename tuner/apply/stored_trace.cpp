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

Result<Candidate> TraceReader::replay(const std::string& trace) const {
  return attempt([&] {
    Trace parsed = std::move(*parseTrace(trace));
    require(count(parsed.steps) <=
                kFreeSteps + kMostGrowth * (count(standard_.trace.steps) + space_.program().size()),
            "it has far more steps than this function needs");
    Candidate candidate = std::move(*space_.replay(std::move(parsed)));
    require(candidate.features.estimatedCycles <=
                kFreeCycles + kMostSlowdown * standard_.features.estimatedCycles,
            "it would take over {} times as long as the default schedule", kMostSlowdown);
    require(bytesOf(candidate.kernel) <= kFreeBytes + kMostGrowth * bytesOf(standard_.kernel),
            "it would take over {} times the memory of the default schedule", kMostGrowth);
    return candidate;
  });
}

Result<Candidate> TraceReader::exact(const Trial& record) const {
  Result<Candidate> replayed = replay(record.trace);
  if (replayed && replayed->hasCode(record.codeHash)) return replayed;
  Result<Candidate> decided = transferred(record);
  if (decided && decided->hasCode(record.codeHash)) return decided;
  return replayed ? Error("its trace does not give the code that was measured") : replayed.error();
}

Result<Candidate> TraceReader::hinted(const Trial& record) const {
  Result<Candidate> replayed = replay(record.trace);
  if (replayed) return replayed;
  Result<Candidate> decided = transferred(record);
  return decided ? decided : replayed;
}

Result<Candidate> TraceReader::transferred(const Trial& record, bool isOfOtherCores) const {
  // If the default schedule was the best there, the default schedule is the lesson.
  if (record.origin == "default") return standard_;
  return attempt([&] {
    std::vector<Decision> decisions = *parseDecisions(record.trace);
    if (isOfOtherCores) std::erase_if(decisions, dividesWork);
    require(!decisions.empty(), "its trace has no decisions");
    return Candidate(std::move(*space_.sample(Sampler(decisions))));
  });
}

}  // namespace hone
