#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace hone {

/// Bad input or a broken environment: the user can act on the message.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

/// A condition that no input can break. Failing it is a bug in hone and stops the run.
inline void invariant(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

/// Runs `action`, putting `context` in front of any Error that it throws.
template <class Action>
auto withContext(const std::string& context, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace hone
