#pragma once

#include <cstdint>
#include <string>

#include "compiler/support/result.h"

namespace hone {

double unixTime();

/// The seconds in `90s`, `10m`, `8h` or `1h30m`, up to a year. A bare number is seconds.
Result<double> parseDuration(const std::string& text);

/// As "2027-01-31 06:30:00", in local time.
std::string printTime(double unixTime);

/// As "45 s", "12 min 5 s" or "7 h 58 min".
std::string printDuration(double seconds);

}  // namespace hone
