#include "compiler/ops/shape_formulas.h"

#include <cmath>

namespace hone {
namespace {

/// The pads of a tensor of the highest rank are the longest list that decides a shape.
constexpr int64_t kMostFormulas = 4 * int64_t{kMaxRank};

std::optional<Dims> formulasAmong(const std::optional<ShapeFormulas::Numbers>& numbers) {
  if (!numbers) return std::nullopt;
  Dims formulas;
  for (const ShapeNumber& number : *numbers) {
    if (!number.formula) return std::nullopt;
    formulas.push_back(*number.formula);
  }
  return formulas;
}

}  // namespace

const Dims* ShapeFormulas::find(NodeId id) {
  for (; next_ <= id; ++next_) {
    const Node& node = graph_[next_];
    const bool follows = node.op == "iota" || std::ranges::any_of(node.inputs, [&](NodeId input) {
                           return numbers_.contains(input);
                         });
    if (!follows || node.kind != Node::Kind::Operator || node.type.varies() ||
        node.type.elements() > kMostFormulas)
      continue;
    std::optional<Numbers> numbers = evaluate(node);
    if (std::optional<Dims> formulas = formulasAmong(numbers))
      formulas_.emplace(next_, std::move(*formulas));
    if (numbers) numbers_.emplace(next_, std::move(*numbers));
  }
  const auto found = formulas_.find(id);
  return found == formulas_.end() ? nullptr : &found->second;
}

std::optional<Dims> ShapeFormulas::of(NodeId id) { return formulasAmong(numbersOf(id)); }

std::optional<ShapeFormulas::Numbers> ShapeFormulas::numbersOf(NodeId id) {
  find(id);
  if (const auto found = numbers_.find(id); found != numbers_.end()) return found->second;
  const TensorType& type = graph_[id].type;
  if (!constants_.isKnown(id) || type.elements() > kMostFormulas) return std::nullopt;
  const Tensor values = constants_.valueOf(id);
  Numbers numbers(type.elements(), {type.dtype});
  for (int i = 0; i < count(numbers); ++i) {
    const double real = numbers[i].constant = values.real(i);
    if (!isFloat(type.dtype)) numbers[i].formula = values.integer(i);
    if (isFloat(type.dtype) && real == std::floor(real) && std::abs(real) < 0x1p53)
      numbers[i].formula = static_cast<int64_t>(real);
  }
  return numbers;
}

std::optional<ShapeFormulas::Numbers> ShapeFormulas::evaluate(const Node& node) try {
  if (node.op == "iota") {
    const std::optional<Dims> offset = of(node.inputs[0]);
    if (!offset) return std::nullopt;
    Numbers numbers;
    for (int64_t i = 0; i < node.type.elements(); ++i)
      numbers.push_back(
          shapeNumberOf(offset->front() + node.attrs.dims("start")[0] + i, node.type.dtype));
    return numbers;
  }
  if (node.op.starts_with("reduce_") && node.type.elements() == 1) return reduced(node);
  if (!node.attrs.varying.empty()) return std::nullopt;
  if (isElementwise(node)) return elementwise(node);
  return findOp(node.op).fusion == Fusion::Injective ? moved(node) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // It overflows or grows too large, which only a run need deal with.
}

std::optional<ShapeFormulas::Numbers> ShapeFormulas::reduced(const Node& node) {
  static const std::map<std::string, std::string> kOps{
      {"reduce_sum", "add"}, {"reduce_prod", "mul"}, {"reduce_min", "min"}, {"reduce_max", "max"}};
  const std::optional<Numbers> terms = numbersOf(node.inputs[0]);
  if (!terms || !kOps.contains(node.op)) return std::nullopt;
  if (terms->empty())
    return node.op == "reduce_prod" ? std::optional(Numbers{{node.type.dtype, 1}}) : std::nullopt;
  ShapeNumber result = terms->front();
  for (const ShapeNumber& term : std::span(*terms).subspan(1))
    result = arithmetic.apply(kOps.at(node.op), {}, node.type.dtype, {result, term});
  return Numbers{result};
}

/// The operator itself moves the positions of the numbers.
std::optional<ShapeFormulas::Numbers> ShapeFormulas::moved(const Node& node) {
  Numbers all;
  std::vector<Tensor> operands;
  for (const NodeId input : node.inputs) {
    const bool holdsIndices = !operands.empty() && node.op.starts_with("gather");
    const std::optional<Numbers> numbers = holdsIndices ? std::nullopt : numbersOf(input);
    if (holdsIndices && constants_.isKnown(input)) {
      operands.push_back(constants_.valueOf(input));
      continue;
    }
    if (!numbers) return std::nullopt;
    operands.push_back(Tensor::ofIntegers(graph_[input].type.as(DType::Int64),
                                          axisRange(count(all), count(all) + count(*numbers))));
    all.insert(all.end(), numbers->begin(), numbers->end());
  }
  Node numbered = node;
  numbered.type.dtype = DType::Int64;
  Numbers numbers;
  for (const int64_t position : evaluateNode(numbered, operands).integers())
    numbers.push_back(all[position]);
  return numbers;
}

std::optional<ShapeFormulas::Numbers> ShapeFormulas::elementwise(const Node& node) {
  const Shape& shape = node.type.shape;
  std::vector<Numbers> operands(node.type.elements());
  for (const NodeId input : node.inputs) {
    const std::optional<Numbers> numbers = numbersOf(input);
    if (!numbers) return std::nullopt;
    const Shape& own = graph_.shape(input);
    for (int i = 0; i < count(operands); ++i)
      operands[i].push_back(
          (*numbers)[flatten(broadcastIndices(own, unflatten(i, shape)), own).constant()]);
  }
  Numbers numbers;
  for (Numbers& ofElement : operands)
    numbers.push_back(arithmetic.apply(node.op, node.attrs, node.type.dtype, std::move(ofElement)));
  return numbers;
}

}  // namespace hone
