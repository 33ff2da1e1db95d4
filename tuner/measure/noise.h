#pragma once

#include <deque>

#include "database/records.h"
#include "tuner/device/runner.h"

namespace hone {

/// Judges the host by what a job times anyway: the same incumbent, again and again.
class NoiseMeter {
 public:
  void add(const Trial& trial);

  /// Sets the job's jitter and contention, each once there is enough to go by.
  void report(const WorkerLoad& load, Job& job) const;

 private:
  std::deque<double> changes_;
};

/// Empty unless the job's host is too noisy for small gains to be found.
std::string noiseWarning(const Job& job);

}  // namespace hone
