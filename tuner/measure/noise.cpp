#include "tuner/measure/noise.h"

#include <fmt/core.h>

#include "compiler/support/text.h"

namespace hone {

void NoiseMeter::add(const Trial& trial) {
  constexpr size_t kRemembered = 2000;
  const std::vector<double>& samples = trial.incumbentSamples;
  for (size_t i = 1; i < samples.size(); ++i) {
    changes_.push_back(std::max(samples[i], samples[i - 1]) / std::min(samples[i], samples[i - 1]) -
                       1);
    if (changes_.size() > kRemembered) changes_.pop_front();
  }
}

void NoiseMeter::report(const WorkerLoad& load, Job& job) const {
  constexpr size_t kFewestChanges = 100;
  constexpr double kFewestSeconds = 0.2;
  if (changes_.size() >= kFewestChanges) job.jitter = median({changes_.begin(), changes_.end()});
  const double seconds = load.running + load.waiting;
  if (seconds >= kFewestSeconds) job.contention = load.waiting / seconds;
}

std::string noiseWarning(const Job& job) {
  constexpr double kMostJitter = 0.1;
  constexpr double kMostContention = 0.2;
  std::vector<std::string> signs;
  if (job.jitter > kMostJitter)
    signs.push_back(fmt::format("two timings of one kernel differ by {:.0f}%", 100 * job.jitter));
  if (job.contention > kMostContention)
    signs.push_back(
        fmt::format("the worker waits for a processor {:.0f}% of the time", 100 * job.contention));
  if (signs.empty()) return "";
  return fmt::format(
      "this host is noisy: {}. Small gains go unseen; stop other work, or tune elsewhere",
      join(signs, ", and "));
}

}  // namespace hone
