#include "compiler/loops/index.h"

#include <climits>
#include <numeric>
#include <tuple>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

using Term = Index::Term;
using Kind = Term::Kind;

std::strong_ordering compareAtoms(const Term& a, const Term& b) {
  const auto order = std::tie(a.kind, a.id, a.modulus) <=> std::tie(b.kind, b.id, b.modulus);
  if (std::is_neq(order) || a.dividend == b.dividend) return order;
  return *a.dividend <=> *b.dividend;
}

Index divisionTerm(Kind kind, Index dividend, int64_t divisor) {
  return Index(Term{kind, 0, divisor, std::make_shared<const Index>(std::move(dividend)), 1});
}

int countDivisions(const Index& index) {
  return static_cast<int>(std::ranges::count_if(
      index.terms(), [](const Term& term) { return term.kind != Kind::Variable; }));
}

/// The value of `index / divisor`, if it has only one.
std::optional<int64_t> fixedQuotient(const Index& index, int64_t divisor) {
  const Interval range = index.range();
  const int64_t quotient = floorDiv(range.lowest, divisor);
  if (quotient != floorDiv(range.highest, divisor)) return std::nullopt;
  return quotient;
}

const Term* soleRemainder(const Index& index) {
  if (index.terms().size() != 1) return nullptr;
  const Term& term = index.terms()[0];
  return term.kind == Kind::Remainder && term.scale == 1 ? &term : nullptr;
}

std::string printAtom(const Term& term) {
  if (term.kind == Kind::Variable) return printVar(term.id);
  const std::string inner = print(*term.dividend);
  if (term.kind == Kind::Product) return fmt::format("({})*{}", inner, printVar(term.id));
  return fmt::format("({}){}{}", inner, term.kind == Kind::Quotient ? '/' : '%', term.modulus);
}

}  // namespace

Interval Term::range() const {
  Interval atom{0, modulus - 1};
  if (kind == Kind::Quotient) {
    const Interval inner = dividend->range();
    atom = {floorDiv(inner.lowest, modulus), floorDiv(inner.highest, modulus)};
  }
  if (kind == Kind::Product) {
    const Interval inner = dividend->range();
    atom = {std::min<int64_t>(inner.lowest, 0) * atom.highest,
            std::max<int64_t>(inner.highest, 0) * atom.highest};
  }
  if (scale < 0) std::swap(atom.lowest, atom.highest);
  return {atom.lowest * scale, atom.highest * scale};
}

bool Term::uses(int var) const { return dividend ? dividend->uses(var) : id == var; }

int Term::lowestVar() const {
  if (!dividend) return id;
  int lowest = INT_MAX;
  for (const Term& term : dividend->terms()) lowest = std::min(lowest, term.lowestVar());
  return lowest;
}

Index::Index(Var var) {
  if (var.extent > 1) terms_.push_back({Kind::Variable, var.id, var.extent, nullptr, 1});
}

Index Index::merge(const Index& a, const Index& b) {
  Index sum(a.constant_ + b.constant_);
  sum.terms_.reserve(a.terms_.size() + b.terms_.size());
  auto left = a.terms_.begin();
  for (const Term& right : b.terms_) {
    while (left != a.terms_.end() && std::is_lt(compareAtoms(*left, right))) {
      sum.terms_.push_back(*left++);
    }
    Term term = right;
    if (left != a.terms_.end() && std::is_eq(compareAtoms(*left, right))) {
      term.scale += (left++)->scale;
    }
    if (term.scale != 0) sum.terms_.push_back(std::move(term));
  }
  sum.terms_.insert(sum.terms_.end(), left, a.terms_.end());
  return sum;
}

/// Turns `x / c * c + x % c` back into `x`.
Index Index::recombine(Index sum) {
  const int divisions = countDivisions(sum);
  if (divisions < 2) return sum;
  for (const Term& term : sum.terms_) {
    if (term.kind != Kind::Remainder) continue;
    const Index expanded = merge(*term.dividend, *term.dividend / term.modulus * -term.modulus);
    Index rewritten = merge(merge(sum, Index(term) * -1), expanded * term.scale);
    if (countDivisions(rewritten) < divisions) return recombine(std::move(rewritten));
  }
  return sum;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = Index::merge(a, b);
  return a.isConstant() || b.isConstant() ? sum : Index::recombine(std::move(sum));
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return {};
  a.constant_ *= factor;
  for (Term& term : a.terms_) term.scale *= factor;
  return a;
}

Index Index::times(Var factor) const {
  Index product = Index(factor) * constant_;
  for (Term term : terms_) {
    const int64_t scale = std::exchange(term.scale, 1);
    const auto atom = std::make_shared<const Index>(std::move(term));
    product = merge(product, Index(Term{Kind::Product, factor.id, factor.extent, atom, scale}));
  }
  return product;
}

/// An index as `whole * divisor + rest`.
struct Index::Parts {
  Index whole;
  Index rest;
};

Index::Parts Index::separate(int64_t divisor) const {
  Parts parts{floorDiv(constant_, divisor), floorMod(constant_, divisor)};
  for (Term term : terms_) {
    const bool divisible = term.scale % divisor == 0;
    if (divisible) term.scale /= divisor;
    (divisible ? parts.whole : parts.rest).terms_.push_back(std::move(term));
  }
  return parts;
}

/// The largest factor of `divisor` such that the terms it does not divide stay below it.
int64_t Index::alignedFactor(int64_t divisor) const {
  int64_t best = 1;
  for (const Term& term : terms_) {
    const int64_t factor = std::gcd(term.scale, divisor);
    if (factor > best && fixedQuotient(separate(factor).rest, factor) == 0) best = factor;
  }
  return best;
}

Index operator/(const Index& a, int64_t divisor) {
  invariant(divisor > 0, "an index is divided by a non-positive number");
  const auto [whole, rest] = a.separate(divisor);
  if (const auto quotient = fixedQuotient(rest, divisor)) return whole + *quotient;
  if (const int64_t factor = rest.alignedFactor(divisor); factor > 1) {
    return whole + rest.separate(factor).whole / (divisor / factor);
  }
  for (const Term& inner : rest.terms_) {
    if (inner.kind != Kind::Quotient || inner.scale != 1 || inner.modulus > kMaxElements / divisor)
      continue;
    const Index others = Index::merge(rest, Index(inner) * -1);
    return whole +
           Index::merge(*inner.dividend, others * inner.modulus) / (inner.modulus * divisor);
  }
  return whole + divisionTerm(Kind::Quotient, rest, divisor);
}

Index operator%(const Index& a, int64_t divisor) {
  invariant(divisor > 0, "an index is divided by a non-positive number");
  const Index rest = a.separate(divisor).rest;
  if (const auto quotient = fixedQuotient(rest, divisor)) return rest - *quotient * divisor;
  if (const int64_t factor = rest.alignedFactor(divisor); factor > 1) {
    const auto [high, low] = rest.separate(factor);
    return high % (divisor / factor) * factor + low;
  }
  const Term* inner = soleRemainder(rest);
  if (inner != nullptr && inner->modulus % divisor == 0) {
    return (*inner->dividend + rest.constant_) % divisor;
  }
  return divisionTerm(Kind::Remainder, rest, divisor);
}

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  if (a.constant_ != b.constant_) return a.constant_ <=> b.constant_;
  return std::lexicographical_compare_three_way(a.terms_.begin(), a.terms_.end(), b.terms_.begin(),
                                                b.terms_.end(), [](const Term& x, const Term& y) {
                                                  return x.scale != y.scale ? x.scale <=> y.scale
                                                                            : compareAtoms(x, y);
                                                });
}

bool Index::isAffine() const { return countDivisions(*this) == 0; }

bool Index::uses(int var) const {
  return std::ranges::any_of(terms_, [&](const Term& term) { return term.uses(var); });
}

bool Index::isIndirect() const {
  return std::ranges::any_of(terms_, [](const Term& term) {
    return term.dividend ? term.dividend->isIndirect()
                         : term.id >= kFirstLookupVar && term.id < kFirstExtentVar;
  });
}

bool Index::usesExtent() const {
  return std::ranges::any_of(terms_, [](const Term& term) {
    return (term.id >= kFirstExtentVar && term.id < kFirstLoopVar) ||
           (term.dividend && term.dividend->usesExtent());
  });
}

Interval Index::range() const {
  Interval sum{constant_, constant_};
  for (const Term& term : terms_) {
    const Interval part = term.range();
    sum.lowest += part.lowest;
    sum.highest += part.highest;
  }
  return sum;
}

std::optional<int64_t> Index::stride(int var) const {
  int64_t stride = 0;
  for (const Term& term : terms_) {
    if (!term.uses(var)) continue;
    if (term.kind != Kind::Variable) return std::nullopt;
    stride += term.scale;
  }
  return stride;
}

Index Index::substitute(const Bindings& bindings) const {
  Index kept(constant_);
  Index replaced;
  for (const Term& term : terms_) {
    const auto binding =
        std::ranges::find_if(bindings, [&](const auto& entry) { return term.uses(entry.first); });
    if (binding == bindings.end()) {
      kept.terms_.push_back(term);
    } else if (term.kind == Kind::Variable) {
      replaced = merge(replaced, binding->second * term.scale);
    } else if (term.kind == Kind::Product) {
      const Index inner = term.dividend->substitute(bindings);
      replaced = merge(replaced, inner.times({term.id, term.modulus}) * term.scale);
    } else {
      const Index inner = term.dividend->substitute(bindings);
      const bool quotient = term.kind == Kind::Quotient;
      replaced =
          merge(replaced, (quotient ? inner / term.modulus : inner % term.modulus) * term.scale);
    }
  }
  if (replaced.isConstant() && replaced.constant_ == 0) return kept;
  return recombine(merge(kept, replaced));
}

Indices axesOver(const Shape& extents, int firstId) {
  Indices axes;
  for (const int64_t extent : extents) axes.emplace_back(Var{firstId++, extent});
  return axes;
}

Index flatten(const Indices& indices, const Shape& shape) {
  Index offset;
  for (int axis = 0; axis < count(shape); ++axis) offset = offset * shape[axis] + indices[axis];
  return offset;
}

Indices unflatten(const Index& offset, const Shape& shape) {
  Indices indices(shape.size());
  int64_t stride = 1;
  for (int axis = count(shape) - 1; axis >= 0; --axis) {
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    indices[axis] = offset / stride % extent;
    stride *= extent;
  }
  return indices;
}

std::string printVar(int id) {
  if (id >= kFirstLoopVar) return fmt::format("v{}", id - kFirstLoopVar);
  if (id >= kFirstExtentVar) return fmt::format("e{}", id - kFirstExtentVar);
  if (id >= kFirstLookupVar) return fmt::format("g{}", id - kFirstLookupVar);
  return fmt::format("i{}", id);
}

std::string print(const Index& index) {
  std::vector<std::string> parts;
  for (const Term& term : index.terms()) {
    const std::string atom = printAtom(term);
    parts.push_back(term.scale == 1 ? atom : fmt::format("{}*{}", atom, term.scale));
  }
  if (index.constant() != 0 || parts.empty()) parts.push_back(std::to_string(index.constant()));
  return join(parts, " + ");
}

std::optional<Bounds> simplify(const Bounds& bounds, const Bindings& bindings) {
  Bounds open;
  for (const Bound& given : bounds) {
    const Index index = given.index.substitute(bindings);
    const int64_t shift = index.constant();
    Bound bound{index - shift, given.begin - shift, given.end - shift};
    if (const auto same = std::ranges::find(open, bound.index, &Bound::index); same != open.end()) {
      bound.begin = std::max(bound.begin, same->begin);
      bound.end = std::min(bound.end, same->end);
      open.erase(same);
    }
    const Interval range = bound.index.range();
    if (std::max(bound.begin, range.lowest) > std::min(bound.end - 1, range.highest)) {
      return std::nullopt;
    }
    if (range.lowest < bound.begin || range.highest >= bound.end) open.push_back(std::move(bound));
  }
  return open;
}

std::string print(const Bounds& bounds) {
  std::vector<std::string> parts;
  for (const Bound& bound : bounds) {
    parts.push_back(fmt::format("{} <= {} < {}", bound.begin, print(bound.index), bound.end));
  }
  return join(parts, " and ");
}

}  // namespace hone
