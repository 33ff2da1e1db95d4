#include "compiler/ops/shape_number.h"

#include <cmath>

#include "compiler/ops/builder.h"
#include "compiler/support/arithmetic.h"
#include "compiler/support/dim_text.h"

namespace hone {
namespace {

constexpr int kMostOperators = 256;
constexpr int64_t kMostPointsTried = int64_t{1} << 24;
constexpr int64_t kPointsAtOnce = int64_t{1} << 16;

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

std::optional<Dim> applyToFormulas(const std::string& op, DType dtype, const Dims& operands) {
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
  if (op == "cast" && dtype == DType::Bool)
    return truthOf(isAtMost(1, a) || isAtMost(a, -1), a == 0);
  if (op == "cast" || op == "copy" || op == "floor" || op.starts_with("round_")) return a;
  if (op == "div" && isFloat(dtype))
    return b.range().lowest > 0 ? exactQuotient(a, b) : std::nullopt;
  const std::optional<Dim> quotient =
      op == "div" || op == "rem" ? truncatedQuotient(a, b) : std::nullopt;
  return quotient && op == "rem" ? a - *quotient * b : quotient;
}

std::optional<Dim> formulaByAlgebra(const ShapeNumber& number) {
  // A quotient of floats has no formula, but its floor has.
  const bool truncates = number.op == "cast" && info(number.dtype).kind == 'i';
  const bool roundsQuotient = (number.op == "floor" || truncates) &&
                              number.operands[0].op == "div" && isFloat(number.operands[0].dtype);
  Dims operands;
  for (const ShapeNumber& operand :
       roundsQuotient ? number.operands[0].operands : number.operands) {
    if (!operand.formula) return std::nullopt;
    operands.push_back(*operand.formula);
  }
  if (!roundsQuotient) return applyToFormulas(number.op, number.dtype, operands);
  return isAtMost(0, operands[0]) ? truncatedQuotient(operands[0], operands[1]) : std::nullopt;
}

void forEachPart(const ShapeNumber& number, const std::function<void(const ShapeNumber&)>& visit) {
  visit(number);
  for (const ShapeNumber& operand : number.operands) forEachPart(operand, visit);
}

/// The values of a formula that varies, at each of some points.
using FormulaValues = std::function<Shape(const Dim&)>;

Tensor valuesOf(const ShapeNumber& number, int64_t points, const FormulaValues& ofFormula) {
  const TensorType type{number.dtype, {points}};
  if (number.op.empty() && !number.formula)
    return Tensor::ofReals(type, std::vector(points, number.constant));
  if (number.formula) {
    const Shape whole = number.formula->varies() ? ofFormula(*number.formula)
                                                 : Shape(points, number.formula->constant());
    return isFloat(number.dtype) ? Tensor::ofReals(type, {whole.begin(), whole.end()})
                                 : Tensor::ofIntegers(type, whole);
  }
  std::vector<Tensor> operands;
  operands.reserve(number.operands.size());
  for (const ShapeNumber& operand : number.operands)
    operands.push_back(valuesOf(operand, points, ofFormula));
  return evaluateNode({.type = type, .op = number.op, .attrs = number.attrs}, operands);
}

/// Calls `visit` with each point's number and the value there, until that returns false. A value
/// that no extent could have, such as NaN, also ends it.
bool holdsAtAll(const ShapeNumber& number, int64_t points,
                const std::function<Shape(const Dim&, int64_t first, int64_t size)>& ofFormula,
                const std::function<bool(int64_t point, int64_t value)>& visit) {
  for (int64_t first = 0; first < points; first += kPointsAtOnce) {
    const int64_t size = std::min(kPointsAtOnce, points - first);
    const std::vector<double> values =
        valuesOf(number, size, [&](const Dim& dim) { return ofFormula(dim, first, size); }).reals();
    for (int64_t i = 0; i < size; ++i) {
      if (!(std::abs(values[i]) <= kMaxElements) ||
          !visit(first + i, static_cast<int64_t>(values[i])))
        return false;
    }
  }
  return true;
}

/// A line `(slope * i + offset) // divisor`, and the offsets that fit all points so far.
struct Line {
  int64_t slope = 0;
  int64_t divisor = 1;
  Interval offsets{INT64_MIN, INT64_MAX};

  bool fits(int64_t i, int64_t value) {
    offsets = {std::max(offsets.lowest, divisor * value - slope * i),
               std::min(offsets.highest, divisor * value - slope * i + divisor - 1)};
    return offsets.lowest <= offsets.highest;
  }
};

/// The simplest fractions near `rise / run`: the convergents of its continued fraction.
std::vector<Line> linesNear(int64_t rise, int64_t run) {
  constexpr int64_t kLargestDivisor = 1 << 16;
  std::vector<Line> lines{{0, 1}, {1, 0}};
  while (run != 0) {
    const int64_t whole = floorDiv(rise, run);
    const Line& last = lines.back();
    const Line& before = lines[lines.size() - 2];
    const Line next{whole * last.slope + before.slope, whole * last.divisor + before.divisor};
    if (next.divisor > kLargestDivisor) break;
    lines.push_back(next);
    rise = std::exchange(run, rise - whole * run);
  }
  return {lines.begin() + 2, lines.end()};
}

/// The lines whose slope is near that of what `number` rounds, from one end of `range` to the
/// other.
std::vector<Line> candidateLines(const ShapeNumber& number, Interval range) {
  constexpr double kUnit = 1 << 24;
  const ShapeNumber& unrounded = number.operands[0];
  const std::vector<double> ends = valuesOf(unrounded, 2, [&](const Dim&) {
                                     return Shape{range.lowest, range.highest};
                                   }).reals();
  const double slope = (ends[1] - ends[0]) / static_cast<double>(range.highest - range.lowest);
  if (!(std::abs(slope) < kUnit)) return {};
  return linesNear(std::llround(slope * kUnit * kUnit / 16), std::llround(kUnit * kUnit / 16));
}

/// For a rounded float that follows from one formula, as `ceil(n / 32)` and `floor(0.75 * n)` do.
std::optional<Dim> formulaByTrial(const ShapeNumber& number) {
  Dims inputs;
  forEachPart(number, [&](const ShapeNumber& part) {
    if (part.formula && part.formula->varies() && !contains(inputs, *part.formula))
      inputs.push_back(*part.formula);
  });
  if (count(inputs) != 1) return std::nullopt;
  const Interval range = inputs[0].range();
  const int64_t points = range.highest - range.lowest + 1;
  if (points < 2 || points > kMostPointsTried) return std::nullopt;
  std::vector<Line> lines = candidateLines(number, range);
  const auto ofFormula = [&](const Dim&, int64_t first, int64_t size) {
    return axisRange(range.lowest + first, range.lowest + first + size);
  };
  const auto someLineFits = [&](int64_t i, int64_t value) {
    std::erase_if(lines, [&](Line& line) { return !line.fits(i, value); });
    return !lines.empty();
  };
  if (!holdsAtAll(number, points, ofFormula, someLineFits)) return std::nullopt;
  const auto& [slope, divisor, offsets] = lines[0];
  const Dim dividend = (inputs[0] - range.lowest) * slope + offsets.lowest;
  // With a positive slope inside, it equals the formula that integers give for the same thing.
  return slope < 0 ? 0 - ceilDiv(0 - dividend, divisor) : floorDiv(dividend, divisor);
}

/// Dim::at() for many points, of which `ofSymbol` gives the coordinates.
Shape valuesOfDim(const Dim& dim, int64_t points,
                  const std::function<Shape(const Symbol&)>& ofSymbol) {
  const auto ofFactor = [&](const Dim::Factor& factor) {
    if (factor.kind == Dim::Factor::Kind::Symbol) return ofSymbol(factor.symbol);
    Shape values = valuesOfDim(factor.operands[0], points, ofSymbol);
    const bool divides = factor.kind == Dim::Factor::Kind::Quotient;
    std::ranges::transform(
        values, valuesOfDim(factor.operands[1], points, ofSymbol), values.begin(),
        [&](int64_t a, int64_t b) { return divides ? floorDiv(a, b) : std::min(a, b); });
    return values;
  };
  Shape sums(points, dim.constant());
  for (const Dim::Term& term : dim.terms()) {
    Shape products(points, term.scale);
    for (const Dim::Factor& factor : term.factors)
      std::ranges::transform(products, ofFactor(factor), products.begin(), std::multiplies());
    std::ranges::transform(sums, products, sums.begin(), std::plus());
  }
  return sums;
}

}  // namespace

std::string ShapeNumber::text() const {
  std::string all = fmt::format("{} {}(", info(dtype).name,
                                formula      ? print(*formula)
                                : op.empty() ? fmt::format("{}", constant)
                                             : op);
  for (const ShapeNumber& operand : operands) all += operand.text();
  return all + ")";
}

ShapeNumber shapeNumberOf(const Dim& dim, DType dtype) {
  if (holdsExactly(dtype, dim)) return {dtype, dim};
  return {
      dtype, std::nullopt, "cast", {{"to", {static_cast<int64_t>(dtype)}}}, {{DType::Int64, dim}}};
}

ShapeNumber ShapeArithmetic::apply(const std::string& op, const Attrs& attrs, DType dtype,
                                   std::vector<ShapeNumber> operands) {
  ShapeNumber number{dtype, std::nullopt, op, attrs, std::move(operands)};
  int parts = 0;
  forEachPart(number, [&](const ShapeNumber&) { ++parts; });
  require(parts <= kMostOperators, "an extent takes more than {} operators", kMostOperators);
  std::optional<Dim> formula = formulaByAlgebra(number);
  if (!formula && number.isWhole() && dtype != DType::Bool && count(number.operands) == 1 &&
      isFloat(number.operands[0].dtype)) {
    std::string key = number.text();
    // The text has no ranges, and a symbol of a translation that was given up may come again.
    forEachPart(number, [&](const ShapeNumber& part) {
      if (part.formula)
        key += fmt::format(" {} {}", part.formula->range().lowest, part.formula->range().highest);
    });
    const auto [entry, isNew] = fitted_.try_emplace(key);
    if (isNew) entry->second = formulaByTrial(number);
    formula = entry->second;
  }
  return formula && holdsExactly(dtype, *formula) ? ShapeNumber{dtype, formula} : number;
}

std::optional<Interval> exactRangeOf(const ShapeNumber& number) {
  std::vector<Symbol> symbols;
  bool mayFuse = false;
  forEachPart(number, [&](const ShapeNumber& part) {
    if (part.formula) part.formula->collect(symbols);
    const bool isExact =
        contains(std::array<std::string_view, 6>{"", "cast", "div", "max", "min", "mul"}, part.op);
    mayFuse = mayFuse || !(isExact || part.isWhole());
  });
  std::map<Symbol, int64_t> strides;
  int64_t points = 1;
  for (const Symbol& symbol : symbols) {
    strides[symbol] =
        std::exchange(points, points * (symbol.range.highest - symbol.range.lowest + 1));
    if (points > kMostPointsTried) return std::nullopt;
  }
  const auto ofFormula = [&](const Dim& dim, int64_t first, int64_t size) {
    return valuesOfDim(dim, size, [&](const Symbol& symbol) {
      const int64_t stride = strides.at(symbol);
      Shape values = axisRange(first, first + size);
      for (int64_t& value : values)
        value =
            symbol.range.lowest + value / stride % (symbol.range.highest - symbol.range.lowest + 1);
      return values;
    });
  };
  Interval range{INT64_MAX, INT64_MIN};
  const auto include = [&](int64_t, int64_t value) {
    range = {std::min(range.lowest, value), std::max(range.highest, value)};
    return true;
  };
  if (!holdsAtAll(number, points, ofFormula, include)) return std::nullopt;
  // A kernel may fuse a multiply with an add, or approximate a function, and so round the other
  // way.
  return mayFuse ? Interval{range.lowest - (range.lowest == 0 ? 0 : 1), range.highest + 1} : range;
}

}  // namespace hone
