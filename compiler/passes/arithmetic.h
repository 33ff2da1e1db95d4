// The ways in which the calls of a fused graph can trade exactness for time.
#pragma once

#include "compiler/graph/graph.h"

namespace hone {

constexpr std::string_view kExactArithmetic = "float32";

struct ArithmeticOption {
  std::string name;  ///< As "int8", "int16-winograd4" or "float32-rough".
  std::shared_ptr<const Graph> function;

  bool takesBfloats() const { return name.starts_with("bfloat16"); }
};

/// A call that has a choice.
struct Layer {
  NodeId call = kNoNode;
  std::string site;                       ///< Its name in a plan.
  std::vector<ArithmeticOption> options;  ///< The exact one first. All have the same nodes.
};

/// In the order of the calls.
std::vector<Layer> layersOf(const Graph& fused);

}  // namespace hone
