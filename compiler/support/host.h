#pragma once

#include <cstdint>
#include <string>

namespace hone {

/// What records call this machine: HONE_HOST, or else its host name.
std::string hostName();

/// Physical memory, or the limit of this process's control group if that is lower.
int64_t usableMemoryBytes();

double unixTime();

/// As "2027-01-31 06:30:00", in local time.
std::string printTime(double unixTime);

/// As "45 s", "12 min 5 s" or "7 h 58 min".
std::string printDuration(double seconds);

}  // namespace hone
