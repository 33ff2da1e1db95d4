#pragma once

#include <span>
#include <string_view>

namespace hone {

/// Flags, their help, configuration keys and validation all come from these entries.
struct Attribute {
  enum class Type : uint8_t {
    Text,
    Count,
    Flag,
    List,
    Alignment,
    Ignored,  ///< One of TVM's that cannot matter here. `help` says why.
    Refused,  ///< One of TVM's that hone cannot honour. `help` says what to do instead.
  };

  std::string_view name;
  Type type = Type::Text;
  std::string_view help;
  std::string_view initial;  ///< Empty if it has none, or one that depends on the machine.
  std::string_view choices;  ///< For a Text, the values that it may have, between spaces.
};

struct Kind {
  /// A Codegen is an external code generator, which stands before the target in a composite one.
  enum class Role : uint8_t { Target, Codegen, Executor, Runtime };

  Role role = Role::Target;
  std::string_view name;
  std::string_view alias;
  std::span<const Attribute> attributes;

  /// The flag that selects it, without its dashes.
  std::string_view flag() const {
    return role == Role::Executor ? "executor" : role == Role::Runtime ? "runtime" : "target";
  }
};

std::span<const Kind> registeredKinds();

/// What TVM lets every target and code generator have.
std::span<const Attribute> commonTargetAttributes();

}  // namespace hone
