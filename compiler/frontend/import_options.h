#pragma once

#include <set>

#include "compiler/frontend/custom_operators.h"
#include "compiler/frontend/input_shapes.h"
#include "compiler/graph/ranges.h"

namespace hone {

/// By the model's name for a dimension, or by `INPUT[AXIS]`.
using DimensionRanges = std::map<std::string, Interval>;

/// What the user says of a model's interface.
struct ImportOptions {
  InputShapes shapes;
  DimensionRanges dimensions;
  std::vector<std::string> states;  ///< Each is `OUTPUT=INPUT`, with or without a `*` in both.
  bool keepsVariables = true;
  std::optional<int64_t> maxExtent;
  std::map<std::string, std::string> inputValues;  ///< Each is one number, or a list of all.
  std::vector<std::string> outputNames;
  std::string signature;
  CustomOperators customOperators;
  /// If there are any, the paths to read in place of all files. A data file goes by its location in
  /// the model, and the model's own file by an empty one.
  std::map<std::string, std::string> copies;
  /// Each is `INPUT[AXIS]`, and loses the model's name for it. They also give an input its rank.
  std::set<std::string> detachedAxes;
  /// The dimensions in one likely run. They decide where ranges leave a choice between two graphs.
  std::map<std::string, int64_t> example;
};

/// Parses flags like `NAME=4` and `NAME=1..512`.
DimensionRanges parseDimensions(const std::vector<std::string>& flags);

/// Parses flags like `NAME=16000`.
std::map<std::string, std::string> parseInputValues(const std::vector<std::string>& flags);

/// Hands out the extents that --dim gives.
class GivenDimensions {
 public:
  explicit GivenDimensions(const DimensionRanges& given);

  /// For an axis of an input. `name` is the model's for it, or empty.
  std::optional<Dim> find(const std::string& input, int axis, const std::string& name = "");
  /// Of a name that is part of a formula.
  std::optional<Dim> named(std::string_view name) const;

  /// Fails if one of them was never asked for.
  void requireAllUsed() const;

  /// Those that vary, ordered by name, so that the order of the flags changes no key.
  const std::vector<Dimension>& varying() const { return varying_; }
  bool empty() const { return extents_.empty(); }

 private:
  std::map<std::string, Dim, std::less<>> extents_;
  std::vector<Dimension> varying_;
  std::vector<std::string> offered_;  ///< The names by which the model's axes could be given.
  std::vector<std::string> used_;
};

std::string nameOfAxis(const std::string& input, int axis);

}  // namespace hone
