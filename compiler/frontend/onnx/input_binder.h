#pragma once

#include <onnx/onnx_pb.h>

#include "compiler/frontend/import_options.h"

namespace hone {

/// Gives every input its extents: from the model, from the flags, from a dimension that another
/// input binds, or from a formula of such dimensions.
///
/// A dimension that none of those gives is *open*. It has a symbol of its own, until the graph
/// shows that it must equal others.
class InputBinder {
 public:
  /// Thrown when an open dimension has been settled, so that the import must start again.
  struct Settled {};

  InputBinder(std::vector<const onnx::ValueInfoProto*> inputs, const ImportOptions& options);

  Dims bind(const onnx::ValueInfoProto& input);

  /// Throws Settled if the two can only be equal through the value of an open dimension.
  void learn(const Dim& a, const Dim& b);

  /// Whether it is worth importing the graph to settle them.
  bool maySettle() const { return !flags_.empty() && !hasShapelessInput_; }
  void requireAllBound();

  const std::vector<Dimension>& varying() const { return flags_.varying(); }

 private:
  void bindNames(const onnx::ValueInfoProto& input);
  void learnNames(const onnx::ValueInfoProto& input, const Shape& shape);
  void requireFormulasHold(const onnx::ValueInfoProto& input, const Shape& shape) const;
  Dim extentOf(const onnx::ValueInfoProto& input, int axis);
  Dim openDimension(const std::string& name);
  bool isOpen(const Dim& dim) const;

  std::vector<const onnx::ValueInfoProto*> inputs_;
  const InputShapes& shapes_;
  GivenDimensions flags_;
  std::map<std::string, Dim, std::less<>> bound_;  ///< By name, or by input and axis.
  int nextSymbol_;
  bool hasShapelessInput_ = false;
};

}  // namespace hone
