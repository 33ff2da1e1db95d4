#pragma once

#include <array>
#include <set>

#include "compiler/ops/value.h"

namespace hone {

/// The walk over a file converts these itself, since they pass no tensors.
constexpr auto kResourceOperators = std::to_array<std::string_view>(
    {"ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"});

/// Turns the variables of a model into states. One that a run writes before it reads needs none.
class TfliteVariables {
 public:
  explicit TfliteVariables(Builder& builder) : builder_(builder) {}

  /// What `convert` assigns is the value after a reset.
  void initialize(const std::function<void()>& convert);

  /// Unless something initialized it, the variable starts as `fallback`.
  Value read(const std::string& key, const std::string& name, const Value& fallback);
  void assign(const std::string& key, const Value& value);

  /// The same for a resource variable, which it is an error to read before anything has assigned
  /// it.
  Value readResource(const std::string& key, const Value& zeros);
  void assignResource(const std::string& key, const Value& value);

  /// Adds an output for each state. The model's own outputs must be there already.
  std::vector<State> finish();

 private:
  struct Variable {
    Value initial;
    Value input;  ///< Its value from the run before, once that has been read.
    std::vector<std::pair<NodeId, Value>> assigned;  ///< Each with a node that tells when.
  };

  void forgetAbandoned(Variable& variable) const;

  Builder& builder_;
  std::map<std::string, Variable> variables_;
  std::set<std::string> initialized_;
  bool isInitializing_ = false;
};

}  // namespace hone
