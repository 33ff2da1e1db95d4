#include "compiler/ops/shape_formulas.h"

#include <cmath>

namespace hone {
namespace {

/// The pads of a tensor of the highest rank are the longest list that decides a shape.
constexpr int64_t kMostFormulas = 4 * int64_t{kMaxRank};

/// Whether a tensor of `dtype` holds every value of `dim` exactly.
bool holdsExactly(DType dtype, const Dim& dim) {
  const auto [lowest, highest] = dim.range();
  if (!isFloat(dtype)) return lowest >= lowestInteger(dtype) && highest <= highestInteger(dtype);
  const int64_t limit = dtype == DType::Float16   ? 1 << 11
                        : dtype == DType::Float32 ? 1 << 24
                                                  : int64_t{1} << 53;
  return lowest >= -limit && highest <= limit;
}

std::optional<Dim> truthOf(bool always, bool never) {
  return always || never ? std::optional<Dim>(always ? 1 : 0) : std::nullopt;
}

/// Rounds towards zero, as integers divide.
std::optional<Dim> truncatedQuotient(const Dim& a, const Dim& b) {
  if (b.range().lowest <= 0) return std::nullopt;
  if (b.varies()) return exactQuotient(a, b);
  return floorDiv(maxOf(a, 0), b.constant()) - floorDiv(maxOf(0 - a, 0), b.constant());
}

std::optional<Dim> applyToFormulas(const Node& node, const Dims& operands) {
  const std::string& op = node.op;
  const Dim& a = operands.front();
  const Dim& b = operands.back();
  if (op == "add") return a + b;
  if (op == "sub") return a - b;
  if (op == "mul") return a * b;
  if (op == "min") return minOf(a, b);
  if (op == "max") return maxOf(a, b);
  if (op == "relu") return maxOf(a, 0);
  if (op == "abs") return maxOf(a, 0 - a);
  if (op == "equal") return truthOf(a == b, isAtMost(a + 1, b) || isAtMost(b + 1, a));
  if (op == "less") return truthOf(isAtMost(a + 1, b), isAtMost(b, a));
  if (op == "less_equal") return truthOf(isAtMost(a, b), isAtMost(b + 1, a));
  if (op == "select") return b + a * (operands[1] - b);
  if (op == "cast" && node.type.dtype == DType::Bool)
    return truthOf(isAtMost(1, a) || isAtMost(a, -1), a == 0);
  if (op == "cast" || op == "copy" || op == "floor") return a;
  if (op == "div" && isFloat(node.type.dtype))
    return b.range().lowest > 0 ? exactQuotient(a, b) : std::nullopt;
  const std::optional<Dim> quotient =
      op == "div" || op == "rem" ? truncatedQuotient(a, b) : std::nullopt;
  return quotient && op == "rem" ? a - *quotient * b : quotient;
}

std::optional<Dims> reduceFormulas(const std::string& op, const Dims& terms) {
  if (op == "reduce_prod") return Dims{terms.product()};
  if (terms.empty() || op == "reduce_mean") return std::nullopt;
  Dim result = terms[0];
  for (const Dim& term : std::span(terms).subspan(1)) {
    if (op == "reduce_sum") result = result + term;
    if (op == "reduce_min") result = minOf(result, term);
    if (op == "reduce_max") result = maxOf(result, term);
  }
  return Dims{result};
}

}  // namespace

const Dims* ShapeFormulas::find(NodeId id) {
  for (; next_ <= id; ++next_) {
    const Node& node = graph_[next_];
    const bool follows = node.op == "iota" || std::ranges::any_of(node.inputs, [&](NodeId input) {
                           const Node& operand = graph_[input];
                           // A quotient of floats has no formula, but its floor has.
                           return formulas_.contains(input) ||
                                  (operand.op == "div" && formulas_.contains(operand.inputs[0]));
                         });
    if (!follows || node.kind != Node::Kind::Operator || node.type.varies() ||
        node.type.elements() > kMostFormulas)
      continue;
    std::optional<Dims> values = evaluate(node);
    const auto isExact = [&](const Dim& dim) { return holdsExactly(node.type.dtype, dim); };
    if (values && std::ranges::all_of(*values, isExact))
      formulas_.emplace(next_, std::move(*values));
  }
  const auto found = formulas_.find(id);
  return found == formulas_.end() ? nullptr : &found->second;
}

std::optional<Dims> ShapeFormulas::of(NodeId id) {
  if (const Dims* formulas = find(id)) return *formulas;
  const TensorType& type = graph_[id].type;
  if (!constants_.isKnown(id) || type.elements() > kMostFormulas) return std::nullopt;
  const Tensor values = constants_.valueOf(id);
  const auto isWhole = [](double value) {
    return value == std::floor(value) && std::abs(value) < 0x1p53;
  };
  if (!isFloat(type.dtype)) return Dims(values.integers());
  const std::vector<double> reals = values.reals();
  if (!std::ranges::all_of(reals, isWhole)) return std::nullopt;
  Dims whole;
  for (const double real : reals) whole.emplace_back(static_cast<int64_t>(real));
  return whole;
}

std::optional<Dims> ShapeFormulas::evaluate(const Node& node) try {
  if (node.op == "iota") {
    const std::optional<Dims> offset = of(node.inputs[0]);
    if (!offset) return std::nullopt;
    Dims values;
    for (int64_t i = 0; i < node.type.elements(); ++i)
      values.push_back(offset->front() + node.attrs.dims("start")[0] + i);
    return values;
  }
  if (node.op.starts_with("reduce_") && node.type.elements() == 1) {
    const std::optional<Dims> terms = of(node.inputs[0]);
    return terms ? reduceFormulas(node.op, *terms) : std::nullopt;
  }
  if (!node.attrs.varying.empty()) return std::nullopt;
  if (isElementwise(node)) return elementwise(node);
  return findOp(node.op).fusion == Fusion::Injective ? moved(node) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // It overflows, which only a run need deal with.
}

/// The operator itself moves the numbers of the formulas.
std::optional<Dims> ShapeFormulas::moved(const Node& node) {
  Dims all;
  std::vector<Tensor> operands;
  for (const NodeId input : node.inputs) {
    const bool holdsIndices = !operands.empty() && node.op.starts_with("gather");
    const std::optional<Dims> formulas = holdsIndices ? std::nullopt : of(input);
    if (holdsIndices && constants_.isKnown(input)) {
      operands.push_back(constants_.valueOf(input));
      continue;
    }
    if (!formulas) return std::nullopt;
    operands.push_back(Tensor::ofIntegers(graph_[input].type.as(DType::Int64),
                                          axisRange(count(all), count(all) + count(*formulas))));
    all.insert(all.end(), formulas->begin(), formulas->end());
  }
  Node numbered = node;
  numbered.type.dtype = DType::Int64;
  Dims values;
  for (const int64_t number : evaluateNode(numbered, operands).integers())
    values.push_back(all[number]);
  return values;
}

std::optional<Dims> ShapeFormulas::operandAs(NodeId id, const Shape& shape) {
  const std::optional<Dims> formulas = of(id);
  if (!formulas) return std::nullopt;
  const Shape& own = graph_.shape(id);
  Dims values;
  for (int64_t i = 0; i < elementCount(shape); ++i)
    values.push_back(
        (*formulas)[flatten(broadcastIndices(own, unflatten(i, shape)), own).constant()]);
  return values;
}

std::optional<Dims> ShapeFormulas::elementwise(const Node& node) {
  const Node& first = graph_[node.inputs[0]];
  const bool truncates = node.op == "cast" && info(node.type.dtype).kind == 'i';
  const bool roundsQuotient =
      (node.op == "floor" || truncates) && first.op == "div" && isFloat(first.type.dtype);
  std::vector<Dims> operands;
  for (const NodeId input : roundsQuotient ? first.inputs : node.inputs) {
    std::optional<Dims> formulas = operandAs(input, node.type.shape);
    if (!formulas) return std::nullopt;
    operands.push_back(std::move(*formulas));
  }
  Dims values;
  for (int64_t i = 0; i < node.type.elements(); ++i) {
    Dims elements;
    for (const Dims& operand : operands) elements.push_back(operand[i]);
    if (roundsQuotient && !isAtMost(0, elements[0])) return std::nullopt;
    const std::optional<Dim> value = roundsQuotient ? truncatedQuotient(elements[0], elements[1])
                                                    : applyToFormulas(node, elements);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace hone
