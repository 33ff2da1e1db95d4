#pragma once

#include <onnx/onnx_pb.h>

#include "compiler/frontend/input_shapes.h"
#include "compiler/frontend/onnx/dimension_formula.h"

namespace hone {

/// Gives every input a static shape: from the model, from the flag, from a symbol that another
/// input binds, or from a formula of such symbols.
class InputBinder {
 public:
  InputBinder(const std::vector<const onnx::ValueInfoProto*>& inputs, const InputShapes& given);

  /// With 1 for each symbol that nothing binds.
  Shape bind(const onnx::ValueInfoProto& input);
  void requireAllBound() const;

 private:
  using Dimension = onnx::TensorShapeProto::Dimension;

  void learnSymbols(const onnx::ValueInfoProto& input, const Shape& shape);
  void requireFormulasHold(const onnx::ValueInfoProto& input, const Shape& shape) const;
  int64_t extentOf(const onnx::ValueInfoProto& input, const Dimension& dim, int axis);

  const InputShapes& given_;
  Symbols bound_;
  Symbols suggested_;  ///< Also those that nothing binds, as 1.
  std::vector<std::string> unbound_;
  std::vector<std::string> suggestion_;
};

}  // namespace hone
