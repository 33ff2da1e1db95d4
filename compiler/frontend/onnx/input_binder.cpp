#include "compiler/frontend/onnx/input_binder.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

bool isFixed(const onnx::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0;
}

const auto& dimensionsOf(const onnx::ValueInfoProto& input) {
  return input.type().tensor_type().shape().dim();
}

}  // namespace

InputBinder::InputBinder(const std::vector<const onnx::ValueInfoProto*>& inputs,
                         const InputShapes& given)
    : given_(given) {
  std::vector<std::string> names;
  for (const onnx::ValueInfoProto* input : inputs) {
    names.push_back(input->name());
    if (given.contains(input->name())) learnSymbols(*input, given.at(input->name()));
  }
  requireKnownInputs(given, names);
  suggested_ = bound_;
  for (const onnx::ValueInfoProto* input : inputs) {
    if (given.contains(input->name())) requireFormulasHold(*input, given.at(input->name()));
    for (const Dimension& dim : dimensionsOf(*input)) suggested_.emplace(dim.dim_param(), 1);
  }
}

void InputBinder::learnSymbols(const onnx::ValueInfoProto& input, const Shape& shape) {
  if (!input.type().tensor_type().has_shape()) return;
  const auto& dims = dimensionsOf(input);
  require(dims.size() == count(shape), "--input-shapes: {} has {} dimensions, not {}",
          quote(input.name()), dims.size(), shape.size());
  for (int axis = 0; axis < dims.size(); ++axis) {
    require(!isFixed(dims[axis]) || dims[axis].dim_value() == shape[axis],
            "--input-shapes: the model fixes dimension {} of {} at {}, not {}; export it with a "
            "dynamic axis to change that",
            axis, quote(input.name()), dims[axis].dim_value(), shape[axis]);
    const std::string& symbol = dims[axis].dim_param();
    if (!symbol.empty() && symbol != "?") bound_.emplace(symbol, shape[axis]);
  }
}

void InputBinder::requireFormulasHold(const onnx::ValueInfoProto& input, const Shape& shape) const {
  int axis = 0;
  for (const Dimension& dim : dimensionsOf(input)) {
    const int64_t given = shape[axis++];
    const int64_t implied = evaluateFormula(dim.dim_param(), bound_).value_or(given);
    require(implied == given,
            "--input-shapes: dimension {} of {} is {} by its parts, not {}; give that, or leave "
            "the input out",
            quote(dim.dim_param()), quote(input.name()), implied, given);
  }
}

int64_t InputBinder::extentOf(const onnx::ValueInfoProto& input, const Dimension& dim, int axis) {
  if (isFixed(dim)) return dim.dim_value();
  const std::string& symbol = dim.dim_param();
  if (bound_.contains(symbol)) return bound_.at(symbol);
  if (const std::optional<int64_t> implied = evaluateFormula(symbol, bound_)) return *implied;
  // Its parts are reported instead, and the suggestion leaves it to follow from them.
  if (const std::optional<int64_t> implied = evaluateFormula(symbol, suggested_)) return *implied;
  unbound_.push_back(fmt::format("dimension {} of {}",
                                 symbol.empty() ? std::to_string(axis) : quote(symbol),
                                 quote(input.name())));
  return 1;
}

Shape InputBinder::bind(const onnx::ValueInfoProto& input) {
  const size_t unboundBefore = unbound_.size();
  Shape shape;
  if (given_.contains(input.name())) {
    shape = given_.at(input.name());
  } else if (!input.type().tensor_type().has_shape()) {
    unbound_.push_back(fmt::format("the shape of {}", quote(input.name())));
    shape = {1};
  } else {
    for (const Dimension& dim : dimensionsOf(input))
      shape.push_back(extentOf(input, dim, count(shape)));
  }
  if (unbound_.size() > unboundBefore || given_.contains(input.name()))
    suggestion_.push_back(input.name() + ":" + print(shape));
  return shape;
}

void InputBinder::requireAllBound() const {
  require(unbound_.empty(), "nothing fixes {}; add, with your sizes: --input-shapes {}",
          join(unbound_, ", "), shellWord(join(suggestion_, " ")));
}

}  // namespace hone
