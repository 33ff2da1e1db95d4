#include <ctime>

#include "compiler/support/text.h"
#include "tuner/cli/commands.h"

namespace hone::cli {

std::optional<double> nextClockTime(const std::string& text) {
  std::tm wanted{};
  const char* format = std::ranges::count(text, ':') == 1 ? "%H:%M" : "%H:%M:%S";
  const char* end = strptime(text.c_str(), format, &wanted);
  if (end == nullptr || *end != '\0') return std::nullopt;
  const std::time_t now = std::time(nullptr);
  for (int days = 0;; ++days) {
    std::tm moment{};
    localtime_r(&now, &moment);
    moment.tm_mday += days;
    moment.tm_hour = wanted.tm_hour;
    moment.tm_min = wanted.tm_min;
    moment.tm_sec = wanted.tm_sec;
    moment.tm_isdst = -1;
    if (const std::time_t time = std::mktime(&moment); time > now) return static_cast<double>(time);
  }
}

std::optional<std::vector<std::pair<int64_t, int64_t>>> parseRanges(const std::string& text) {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const std::string& part : split(text, ", ")) {
    const size_t dash = part.find('-');
    const std::string from = part.substr(0, dash);
    const std::string to = dash == std::string::npos ? from : part.substr(dash + 1);
    const std::optional<int64_t> first = from.empty() ? 0 : parseInteger(from);
    const std::optional<int64_t> last = to.empty() ? INT64_MAX : parseInteger(to);
    if (!first || !last || *first > *last) return std::nullopt;
    ranges.emplace_back(*first, *last);
  }
  return ranges.empty() ? std::nullopt : std::optional(ranges);
}

}  // namespace hone::cli
