#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/custom_operators.h"

namespace hone {

/// What a model file says of itself, whether or not hone can compile it.
struct ModelSummary {
  struct Axis {
    int64_t extent = -1;  ///< -1 if it is open.
    std::string name;
  };

  struct Port {
    std::string name;
    std::string type;   ///< All that is known of it, for people.
    std::string dtype;  ///< Empty if it is no tensor.
    std::optional<std::vector<Axis>> axes;
  };

  struct Operator {
    int64_t uses = 0;
    bool supported = false;
    std::vector<std::string> firstNodes;
  };

  struct Metadata {
    std::string producer;
    std::string graphName;
    std::string domain;
    std::string description;
    std::string graphDescription;
    int64_t version = 0;
    std::map<std::string, std::string> properties;
  };

  void addUse(const std::string& type, bool supported, const std::string& node);
  /// Counts these operators as supported.
  void admit(const CustomOperators& custom);
  /// Every unsupported operator with its count and its first nodes; empty if there is none.
  std::vector<std::string> unsupported() const;
  void requireSupported() const;

  std::string format;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, Operator> operators;
  Metadata metadata;
};

/// Null if there is none.
const ModelSummary::Port* portNamed(const std::vector<ModelSummary::Port>& ports,
                                    std::string_view name);

/// The operators of one kind that a front end converts.
struct OperatorFamily {
  std::string name;
  std::vector<std::string> operators;
};

}  // namespace hone
