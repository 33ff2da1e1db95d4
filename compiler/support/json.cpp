#include "compiler/support/json.h"

#include <set>

#include "compiler/support/text.h"

namespace hone {

namespace {

void checkDepth(int depth) {
  constexpr int kDeepest = 64;
  require(depth <= kDeepest, "it nests deeper than the limit of {} levels", kDeepest);
}

}  // namespace

// Not through the parser's callback, which is quadratic in the length of a list of objects.
Json parseJson(std::string_view text) {
  bool inString = false;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\\') ++i;
    if (letter == '"') inString = !inString;
    if (!inString && (letter == '[' || letter == '{')) checkDepth(++depth);
    if (!inString && (letter == ']' || letter == '}')) --depth;
  }
  return readingJson([&] { return Json::parse(text); });
}

Json parseSettingsJson(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    checkDepth(depth);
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
