#include "compiler/schedule/regions.h"

namespace hone {
namespace {

/// Terms of loop variables alone stay symbolic; the others contribute their numeric range.
Range rangeOf(const Index& index) {
  Range range{index.constant()};
  for (const Index::Term& term : index.terms()) {
    if (term.lowestVar() >= kFirstExtentVar) {
      range.base = range.base + Index(term);
    } else {
      const Interval values = term.range();
      range.base = range.base + values.lowest;
      range.extent += values.highest - values.lowest;
    }
  }
  return range;
}

/// Whether `index` takes both ends of the range that rangeOf() gives it.
bool reachesItsEnds(const Index& index) {
  std::vector<int> axes;
  for (const Index::Term& term : index.terms()) {
    if (term.lowestVar() >= kFirstExtentVar) continue;
    const bool isMonotonic =
        !term.dividend || (term.kind == Index::Term::Kind::Quotient &&
                           count(term.dividend->terms()) == 1 && term.dividend->isAffine());
    if (!isMonotonic || contains(axes, term.lowestVar())) return false;
    axes.push_back(term.lowestVar());
  }
  return true;
}

Range hull(const Range& a, const Range& b, const Range& fallback) {
  const Index gap = b.base - a.base;
  if (!gap.isConstant()) return fallback;
  const int64_t first = std::min<int64_t>(0, gap.constant());
  return {a.base + first, std::max(a.extent, gap.constant() + b.extent) - first,
          a.end ? a.end : b.end};
}

Range clip(const Range& range, const Range& enclosing) {
  const Index offset = range.base - enclosing.base;
  if (offset.isConstant()) {
    const int64_t first = std::clamp<int64_t>(offset.constant(), 0, enclosing.extent);
    const int64_t last = std::clamp(offset.constant() + range.extent, first, enclosing.extent);
    return {enclosing.base + first, last - first, range.end};
  }
  const Interval offsets = offset.range();
  const bool endsInside =
      offsets.highest + range.extent <= enclosing.extent || enclosing.isWholeOpenAxis();
  return offsets.lowest >= 0 && endsInside ? range : enclosing;
}

}  // namespace

Region wholeRegion(const Dims& dims) {
  Region region;
  for (const Dim& dim : dims)
    region.push_back({0, dim.capacity(), dim.varies() ? std::optional(dim) : std::nullopt});
  return region;
}

Shape extentsOf(const Region& region) {
  Shape extents;
  for (const Range& range : region) extents.push_back(range.extent);
  return extents;
}

Indices originOf(const Region& region) {
  Indices origin;
  for (const Range& range : region) origin.push_back(range.base);
  return origin;
}

Region withReduction(const Stage& stage, Region spatial) {
  std::ranges::move(wholeRegion(stage.reductionDims()), std::back_inserter(spatial));
  return spatial;
}

std::optional<int> axisPassedOn(const Stage& reader, const ExprNode& read, const Stage& tensor,
                                int axis) {
  for (int own = 0; own < reader.axisCount(); ++own) {
    if (read.indices[axis] == Var{own, reader.extent(own)} && reader.dim(own) == tensor.dim(axis))
      return own;
  }
  return std::nullopt;
}

void RegionFinder::addReads(const Stage& reader, const Region& ranges) {
  Bindings bindings;
  for (const Range& range : ranges) {
    const int axis = count(bindings);
    bindings.emplace_back(axis, range.base + Var{axis, range.extent});
  }
  // What a reader surely reads lies within the tensor, wherever that ends in a run.
  const auto isSurelyRead = [&](const ExprNode* read, int axis, const Index& index) {
    for (int own = 0; own < count(ranges); ++own) {
      if (ranges[own].end && read->indices[axis].uses(own)) return false;
    }
    return reachesItsEnds(index) && !contains(conditionalLoadsOf(reader.body), read);
  };
  for (const ExprNode* read : loadsOf(reader.body)) {
    if (read->tensor != tensor_) continue;
    for (int axis = 0; axis < count(enclosing_); ++axis) {
      const Index index = read->indices[axis].substitute(bindings);
      Range range = rangeOf(index);
      if (enclosing_[axis].end && !isSurelyRead(read, axis, index))
        range.end = enclosing_[axis].end;
      const std::optional<int> own = enclosing_[axis].end
                                         ? axisPassedOn(reader, *read, program_[tensor_], axis)
                                         : std::nullopt;
      if (own) range = ranges[*own];
      if (axis == count(found_)) {
        found_.push_back(range);
        isReadersOwn_.push_back(own.has_value());
      } else if (!own || !isReadersOwn_[axis] || range != found_[axis]) {
        found_[axis] = hull(found_[axis], range, enclosing_[axis]);
        isReadersOwn_[axis] = false;
      }
    }
  }
}

Region RegionFinder::region() const {
  Region region = enclosing_;
  for (int axis = 0; axis < count(found_); ++axis)
    region[axis] = isReadersOwn_[axis] ? found_[axis] : clip(found_[axis], region[axis]);
  return region;
}

}  // namespace hone
