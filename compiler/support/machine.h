#pragma once

#include <cstdint>
#include <string>

// The worker is built from this too, so it uses the standard library alone.
namespace hone {

/// What records call this machine: HONE_HOST, or else its host name.
std::string hostName();

/// Physical memory, or the limit of this process's control group if that is lower.
int64_t usableMemoryBytes();

/// The CPUs in this process's affinity mask, or its CPU quota, rounded up, if that is lower.
int usableCores();

/// The distinct lines of /proc/cpuinfo that tell one kind of processor from another.
std::string processorModel();

}  // namespace hone
