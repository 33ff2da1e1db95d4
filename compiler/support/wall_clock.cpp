#include "compiler/support/wall_clock.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <ctime>
#include <map>

namespace hone {
namespace {

/// Times come from shared files, so any value must print.
int64_t wholeSeconds(double seconds) {
  constexpr double kLatest = 1e11;
  return seconds > 0 ? static_cast<int64_t>(std::min(seconds, kLatest)) : 0;
}

}  // namespace

double unixTime() {
  const std::chrono::duration<double, std::milli> now =
      std::chrono::system_clock::now().time_since_epoch();
  return std::floor(now.count()) / 1e3;
}

Result<double> parseDuration(const std::string& text) {
  constexpr double kYear = 365 * 24 * 3600;
  const std::map<char, double> units{{'\0', 1}, {'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}};
  double seconds = 0;
  for (const char* at = text.c_str(); *at != '\0';) {
    double amount = 0;
    const char* unit = std::from_chars(at, text.c_str() + text.size(), amount).ptr;
    if (unit == at || amount < 0 || !units.contains(*unit))
      return Error("'" + text + "' is not a duration like 90s, 10m or 8h");
    seconds += amount * units.at(*unit);
    at = unit + (*unit != '\0' ? 1 : 0);
    while (*at == ' ') ++at;
  }
  if (!(seconds > 0 && seconds <= kYear))
    return Error("the duration must be above zero and at most a year");
  return seconds;
}

std::string printTime(double unixTime) {
  const std::time_t time = wholeSeconds(unixTime);
  std::tm local{};
  localtime_r(&time, &local);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &local)};
}

std::string printDuration(double seconds) {
  const int64_t whole = wholeSeconds(seconds + 0.5);
  if (whole < 120) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace hone
