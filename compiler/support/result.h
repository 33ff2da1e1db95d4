#pragma once

#include <string>
#include <variant>

#include "compiler/support/error.h"

namespace hone {

/// A value, or the reason why there is none, where failing is an expected outcome.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return std::holds_alternative<T>(state_); }
  std::string reason() const { return *this ? "" : error().what(); }
  const Error& error() const { return std::get<Error>(state_); }

  /// These throw the reason if there is no value.
  T& operator*() {
    if (!*this) throw Error(error());
    return std::get<T>(state_);
  }
  T* operator->() { return &**this; }

 private:
  std::variant<T, Error> state_;
};

/// The value of `action`, or the Error that it throws.
template <class Action>
auto attempt(Action&& action) -> Result<decltype(action())> {
  try {
    return action();
  } catch (const Error& error) {
    return error;
  }
}

/// Whether `action` ends without an Error.
template <class Action>
bool succeeds(Action&& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hone
