// The model from which an evaluator is built.
#pragma once

#include <set>

#include "compiler/driver/build_config.h"
#include "compiler/executable/executable.h"
#include "compiler/passes/arithmetic.h"

namespace hone {

/// A model that holds every option of every layer. Floats that a call keeps to itself have calls of
/// their own, where their error counts: as an output, or as that of a layer whose result is no
/// float32.
struct SwitchedModel {
  /// `onNode` is called before each node of the fused model gets its options.
  SwitchedModel(const PreparedModel& fused, const std::vector<Layer>& layers,
                const std::function<void(NodeId)>& onNode);

  PreparedModel model;
  std::map<NodeId, Switch> switches;
  std::vector<NodeId> copies;  ///< Of each node of the fused model. No real package has the others.
};

/// `call` as far as the node `result` of its function. It still takes all its operands.
Node cutAt(Node call, NodeId result);

/// As a job builds a model for its own measurements: for one CPU, and with fixed seeds.
PreparedModel toMeasure(PreparedModel model);

}  // namespace hone
