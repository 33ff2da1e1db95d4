#include "compiler/support/json.h"

#include <set>

#include "compiler/support/text.h"

namespace hone {

Json parseJson(std::string_view text, RepeatedKeys repeatedKeys) {
  static constexpr int kDeepest = 64;
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    require(depth <= kDeepest, "it nests deeper than the limit of {} levels", kDeepest);
    if (repeatedKeys == RepeatedKeys::LastWins) return true;
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value).second)
      fail("{} is given twice", quote(value.get<std::string>()));
    return true;
  };
  return readingJson([&] { return Json::parse(text, check, true, true); });
}

std::string printJson(const Json& value, bool indented) {
  return value.dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hone
