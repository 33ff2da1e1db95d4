#pragma once

#include <cstdint>
#include <string>

// The worker is built from this too, so it uses the standard library alone.
namespace hone {

/// What records call this machine: HONE_HOST, or else its host name.
std::string hostName();

/// Physical memory, or the limit of this process's control group if that is lower.
int64_t usableMemoryBytes();

/// The number of CPUs in this process's affinity mask.
int usableCores();

/// The same, or the CPU quota of this process's control group, rounded up, if that is lower.
int coresWithinQuota();

/// The distinct lines of /proc/cpuinfo that tell one kind of processor from another.
std::string processorModel();

}  // namespace hone
