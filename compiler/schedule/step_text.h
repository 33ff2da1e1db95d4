#pragma once

#include "compiler/schedule/steps.h"

namespace hone {

/// A line of a trace as it is stored: a keyword, then names, then numbers.
struct TraceLine {
  std::string keyword;
  std::vector<std::string> names;
  std::vector<int64_t> numbers;
};

std::string print(const TraceLine& line);

/// The lines of `text` that are not blank.
std::vector<TraceLine> parseLines(std::string_view text);

/// Fails on a number that no step may hold.
void checkNumbers(const TraceLine& line);

TraceLine lineOf(const Step& step);
Step stepOf(const TraceLine& line);

}  // namespace hone
