#include "compiler/support/dim.h"

#include <cmath>
#include <numeric>
#include <tuple>

#include "compiler/support/arithmetic.h"
#include "compiler/support/dim_text.h"

namespace hone {
namespace {

/// A few nodes of a model can square a formula again and again.
constexpr int kMostDimFactors = 512;

int64_t checkedSum(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "an extent exceeds 64 bits");
  return sum;
}

int64_t checkedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "an extent exceeds 64 bits");
  return product;
}

Interval productOf(const Interval& a, const Interval& b) {
  const auto [lowest, highest] = std::ranges::minmax(
      {checkedProduct(a.lowest, b.lowest), checkedProduct(a.lowest, b.highest),
       checkedProduct(a.highest, b.lowest), checkedProduct(a.highest, b.highest)});
  return {lowest, highest};
}

Interval rangeOfFactor(const Dim::Factor& factor) {
  if (factor.kind == Dim::Factor::Kind::Symbol) return factor.symbol.range;
  const Interval a = factor.operands[0].range();
  const Interval b = factor.operands[1].range();
  if (factor.kind == Dim::Factor::Kind::Quotient)
    return {floorDiv(a.lowest, b.lowest), floorDiv(a.highest, b.lowest)};
  return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
}

/// Whether `term` is a multiple of some `d * (a // d)`, and `whole` has a term of `a` with the
/// other sign.
bool roundsAnotherTerm(const Dim::Term& term, const Dim& whole) {
  const Dim::Factor& factor = term.factors[0];
  if (count(term.factors) > 1 || factor.kind != Dim::Factor::Kind::Quotient ||
      term.scale % factor.operands[1].constant() != 0)
    return false;
  return std::ranges::any_of(factor.operands[0].terms(), [&](const Dim::Term& inner) {
    const auto outer = std::ranges::find(whole.terms(), inner.factors, &Dim::Term::factors);
    return outer != whole.terms().end() &&
           (outer->scale < 0) != ((inner.scale < 0) != (term.scale < 0));
  });
}

int factorsIn(const Dim& dim) {
  int factors = 0;
  for (const Dim::Term& term : dim.terms()) {
    for (const Dim::Factor& factor : term.factors) {
      ++factors;
      for (const Dim& operand : factor.operands) factors += factorsIn(operand);
    }
  }
  return factors;
}

void requireSimple(const Dim& dim) {
  require(factorsIn(dim) <= kMostDimFactors,
          "the formula of an extent exceeds the limit of {} factors; give its dimensions one value",
          kMostDimFactors);
}

/// The term of the highest degree. Multiplying by a term keeps this order, as division needs.
const Dim::Term& leadingTerm(const Dim& dim) {
  return *std::ranges::max_element(dim.terms(), [](const Dim::Term& a, const Dim::Term& b) {
    if (a.factors.size() != b.factors.size()) return a.factors.size() < b.factors.size();
    return a.factors < b.factors;
  });
}

}  // namespace

int64_t Interval::middle() const {
  return std::llround(
      std::sqrt(static_cast<double>(std::max<int64_t>(lowest, 1)) * static_cast<double>(highest)));
}

std::strong_ordering Dim::Factor::operator<=>(const Factor& other) const {
  return std::tie(kind, symbol, operands) <=> std::tie(other.kind, other.symbol, other.operands);
}

std::strong_ordering Dim::operator<=>(const Dim& other) const {
  return std::tie(terms_, constant_) <=> std::tie(other.terms_, other.constant_);
}

Dim::Dim(Symbol symbol) : Dim(Factor{.symbol = symbol}) {}

Dim::Dim(Factor factor) {
  const Interval values = rangeOfFactor(factor);
  if (values.lowest == values.highest) {
    constant_ = values.lowest;
  } else {
    terms_.push_back({{std::move(factor)}, 1});
    requireSimple(*this);
  }
}

Dim operator+(const Dim& a, const Dim& b) {
  Dim sum = a;
  sum.constant_ = checkedSum(a.constant_, b.constant_);
  for (const Dim::Term& term : b.terms_) {
    const auto place = std::ranges::lower_bound(sum.terms_, term.factors, {}, &Dim::Term::factors);
    if (place == sum.terms_.end() || place->factors != term.factors) {
      sum.terms_.insert(place, term);
      continue;
    }
    place->scale = checkedSum(place->scale, term.scale);
    if (place->scale == 0) sum.terms_.erase(place);
  }
  requireSimple(sum);
  return sum;
}

Dim operator*(const Dim& a, const Dim& b) {
  Dim product = checkedProduct(a.constant_, b.constant_);
  const auto add = [&](const Dim::Term& term, const std::vector<Dim::Factor>& more, int64_t scale) {
    if (scale == 0) return;
    Dim::Term joined{{}, checkedProduct(term.scale, scale)};
    std::ranges::merge(term.factors, more, std::back_inserter(joined.factors));
    product = product + Dim(std::move(joined));
  };
  for (const Dim::Term& left : a.terms_) {
    add(left, {}, b.constant_);
    for (const Dim::Term& right : b.terms_) add(left, right.factors, right.scale);
  }
  for (const Dim::Term& right : b.terms_) add(right, {}, a.constant_);
  return product;
}

Dim floorDiv(const Dim& a, int64_t divisor) {
  invariant(divisor > 0, "an extent is divided by a number that is not positive");
  Dim whole = floorDiv(a.constant_, divisor);
  Dim rest = floorMod(a.constant_, divisor);
  int64_t common = divisor;
  for (Dim::Term term : a.terms_) {
    const bool divides = term.scale % divisor == 0;
    if (divides) term.scale /= divisor;
    if (!divides) common = std::gcd(common, term.scale);
    (divides ? whole : rest).terms_.push_back(std::move(term));
  }
  if (!rest.varies()) return whole;
  if (common > 1) return whole + floorDiv(floorDiv(rest, common), divisor / common);
  // Strided layers in a row give a quotient of a quotient, which is one quotient.
  const Dim::Term& first = rest.terms_[0];
  if (count(rest.terms_) == 1 && first.scale == 1 && count(first.factors) == 1 &&
      first.factors[0].kind == Dim::Factor::Kind::Quotient) {
    const std::vector<Dim>& inner = first.factors[0].operands;
    return whole + floorDiv(inner[0] + inner[1] * rest.constant_,
                            checkedProduct(inner[1].constant_, divisor));
  }
  return whole + Dim(Dim::Factor{Dim::Factor::Kind::Quotient, {}, {rest, divisor}});
}

Dim minOf(const Dim& a, const Dim& b) {
  if (!a.varies() && !b.varies()) return std::min(a.constant_, b.constant_);
  if (isAtMost(a, b)) return a;
  if (isAtMost(b, a)) return b;
  return Dim(Dim::Factor{Dim::Factor::Kind::Minimum, {}, {std::min(a, b), std::max(a, b)}});
}

std::optional<Dim> exactQuotient(const Dim& a, const Dim& b) {
  if (!b.varies()) {
    if (b.constant_ <= 0) return std::nullopt;
    const Dim quotient = floorDiv(a, b.constant_);
    return quotient * b == a ? std::optional(quotient) : std::nullopt;
  }
  const Dim::Term& divisor = leadingTerm(b);
  Dim quotient;
  for (Dim rest = a; rest != 0; rest = a - quotient * b) {
    if (!rest.varies()) return std::nullopt;
    const Dim::Term& lead = leadingTerm(rest);
    if (lead.scale % divisor.scale != 0 || !std::ranges::includes(lead.factors, divisor.factors))
      return std::nullopt;
    Dim::Term part{{}, lead.scale / divisor.scale};
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(part.factors));
    quotient = quotient + (part.factors.empty() ? Dim(part.scale) : Dim(part));
  }
  return quotient;
}

std::optional<Symbol> Dim::asSymbol() const {
  if (!varies()) return std::nullopt;
  const Factor& first = terms_[0].factors[0];
  const bool isAlone = first.kind == Factor::Kind::Symbol && *this == Dim(first.symbol);
  return isAlone ? std::optional(first.symbol) : std::nullopt;
}

Interval Dim::range() const {
  Interval sum{constant_, constant_};
  for (const Term& term : terms_) {
    Interval part{term.scale, term.scale};
    for (const Factor& factor : term.factors) part = productOf(part, rangeOfFactor(factor));
    sum = {checkedSum(sum.lowest, part.lowest), checkedSum(sum.highest, part.highest)};
  }
  // `d * (a // d)` is `a` less a remainder, and `a` may cancel, as it does in a padding to a
  // multiple.
  const auto rounded = std::ranges::find_if(
      terms_, [&](const Term& term) { return roundsAnotherTerm(term, *this); });
  if (rounded == terms_.end()) return sum;
  const std::vector<Dim>& quotient = rounded->factors[0].operands;
  const int64_t times = rounded->scale / quotient[1].constant_;
  const Interval exact = (*this - Dim(*rounded) + quotient[0] * times).range();
  const Interval lost = productOf({-times, -times}, {0, quotient[1].constant_ - 1});
  return {std::max(sum.lowest, checkedSum(exact.lowest, lost.lowest)),
          std::min(sum.highest, checkedSum(exact.highest, lost.highest))};
}

int64_t Dim::capacity() const {
  return varies() ? std::max<int64_t>(range().highest, 2) : constant_;
}

Dim Dim::substitute(const std::function<Dim(const Symbol&)>& valueOf) const {
  const auto replaced = [&](const Factor& factor) {
    if (factor.kind == Factor::Kind::Symbol) return valueOf(factor.symbol);
    const Dim first = factor.operands[0].substitute(valueOf);
    if (factor.kind == Factor::Kind::Quotient) return floorDiv(first, factor.operands[1].constant_);
    return minOf(first, factor.operands[1].substitute(valueOf));
  };
  Dim sum = constant_;
  for (const Term& term : terms_) {
    Dim product = term.scale;
    for (const Factor& factor : term.factors) product = product * replaced(factor);
    sum = sum + product;
  }
  return sum;
}

int64_t Dim::at(const Point& point) const {
  return substitute([&](const Symbol& symbol) { return Dim(point.at(symbol.id)); }).constant_;
}

void Dim::collect(std::vector<Symbol>& symbols) const {
  for (const Term& term : terms_) {
    for (const Factor& factor : term.factors) {
      for (const Dim& operand : factor.operands) operand.collect(symbols);
      if (factor.kind == Factor::Kind::Symbol && !contains(symbols, factor.symbol))
        symbols.insert(std::ranges::lower_bound(symbols, factor.symbol), factor.symbol);
    }
  }
}

bool Dims::varies() const { return std::ranges::any_of(*this, &Dim::varies); }

Dim Dims::product() const { return std::accumulate(begin(), end(), Dim(1), std::multiplies()); }

Shape Dims::capacities() const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), &Dim::capacity);
  return shape;
}

Dims Dims::substitute(const std::function<Dim(const Symbol&)>& valueOf) const {
  Dims replaced = *this;
  for (Dim& dim : replaced) dim = dim.substitute(valueOf);
  return replaced;
}

Shape Dims::at(const Point& point) const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), [&](const Dim& dim) { return dim.at(point); });
  return shape;
}

UnprovenEquality::UnprovenEquality(Dim first, Dim second)
    : Error(fmt::format("the extents {} and {} must be equal", print(first), print(second))),
      first(std::move(first)),
      second(std::move(second)) {}

bool agree(const Dim& a, const Dim& b) {
  if (a != b && (a - b).varies()) throw UnprovenEquality(a, b);
  return a == b;
}

}  // namespace hone
