#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "compiler/support/error.h"

namespace hone {

using Json = nlohmann::ordered_json;

/// Fails on bad syntax, and on nesting deep enough to endanger the stack.
Json parseJson(std::string_view text);

/// The same for a small text that a person wrote: comments are allowed, and a repeated key is not.
Json parseSettingsJson(std::string_view text);

/// On one line, or indented. Bytes that are not UTF-8 become replacement characters.
std::string printJson(const Json& value, bool indented = false);

/// Runs `action`, which takes a document apart, and turns a missing or mistyped part into an Error.
template <class Action>
auto readingJson(Action&& action) {
  try {
    return action();
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{}", cause.substr(cause.find(' ') + 1));
  }
}

}  // namespace hone
