// What a model with run-time extents or with state has beside its graph.
#pragma once

#include <string>
#include <vector>

#include "compiler/runtime/state_role.h"
#include "compiler/support/tensor.h"

namespace hone {

struct Dimension {
  std::string name;
  Symbol symbol;
  bool isDataDependent = false;  ///< A run computes it from data. Its name is then that of a node.
};

/// Whether a run computes some symbol of `dim` from data.
bool isDataDependent(const Dim& dim, const std::vector<Dimension>& dimensions);

/// A run is refused unless `lesser <= greater`, or unless they are equal.
struct Requirement {
  Dim lesser;
  Dim greater;
  bool isEquality = false;
  std::string node;    ///< The label of the model's node that needs it.
  int checkpoint = 0;  ///< Where a run checks it: at its start, or at a measure or a branch.
};

struct Ranges {
  std::vector<Dimension> dimensions;  ///< In the order of their symbols' ids.
  std::vector<Requirement> requirements;

  /// With the names that the model gives its dimensions.
  std::string describe(const Dim& dim) const;
  std::string describe(const TensorType& type) const;
  /// "n0 is batch, n1 is length"
  std::string legend() const;
};

/// An output that the next run reads as an input. The caller sees neither.
struct State {
  int input = 0;  ///< Positions among the graph's inputs and outputs.
  int output = 0;
  Tensor initial;  ///< Undefined for zeros.
  hone_state_role role = HONE_DATA;
};

/// The names of the states whose roles are HONE_RUN_COUNT and HONE_SEED.
constexpr const char* kRunCountState = "runs of random numbers";
constexpr const char* kSeedState = "seed of random numbers";

}  // namespace hone
