#include "compiler/support/json.h"

#include "compiler/support/text.h"

namespace hone {

Json parseJson(std::string_view text) {
  static constexpr int kDeepest = 64;
  const auto limitDepth = [](int depth, Json::parse_event_t, const Json&) {
    require(depth <= kDeepest, "it nests deeper than the limit of {} levels", kDeepest);
    return true;
  };
  return readingJson([&] { return Json::parse(text, limitDepth, true, true); });
}

std::string printJson(const Json& value, bool indented) {
  return value.dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hone
