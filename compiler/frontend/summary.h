#pragma once

#include <map>
#include <string>
#include <vector>

namespace hone {

/// What a model file says of itself, whether or not hone can compile it.
struct ModelSummary {
  struct Port {
    std::string name;
    std::string type;
  };

  struct Operator {
    int64_t uses = 0;
    bool supported = false;
    std::vector<std::string> firstNodes;
  };

  void addUse(const std::string& type, bool supported, const std::string& node);
  /// Every unsupported operator with its count and its first nodes; empty if there is none.
  std::vector<std::string> unsupported() const;
  void requireSupported() const;

  std::string format;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, Operator> operators;
};

/// The operators of one kind that a front end converts.
struct OperatorFamily {
  std::string name;
  std::vector<std::string> operators;
};

}  // namespace hone
