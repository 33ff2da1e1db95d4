#include "compiler/schedule/regions.h"

namespace hone {
namespace {

/// Terms of loop variables alone stay symbolic; the others contribute their numeric range.
Range rangeOf(const Index& index) {
  Range range{index.constant()};
  for (const Index::Term& term : index.terms()) {
    if (term.lowestVar() >= kFirstLoopVar) {
      range.base = range.base + Index(term);
    } else {
      const Interval values = term.range();
      range.base = range.base + values.lowest;
      range.extent += values.highest - values.lowest;
    }
  }
  return range;
}

Range hull(const Range& a, const Range& b, const Range& fallback) {
  const Index gap = b.base - a.base;
  if (!gap.isConstant()) return fallback;
  const int64_t first = std::min<int64_t>(0, gap.constant());
  return {a.base + first, std::max(a.extent, gap.constant() + b.extent) - first};
}

Range clip(const Range& range, const Range& enclosing) {
  const Index offset = range.base - enclosing.base;
  if (offset.isConstant()) {
    const int64_t first = std::clamp<int64_t>(offset.constant(), 0, enclosing.extent);
    const int64_t last = std::clamp(offset.constant() + range.extent, first, enclosing.extent);
    return {enclosing.base + first, last - first};
  }
  const Interval offsets = offset.range();
  return offsets.lowest >= 0 && offsets.highest + range.extent <= enclosing.extent ? range
                                                                                   : enclosing;
}

}  // namespace

Region wholeRegion(const Shape& shape) {
  Region region;
  for (const int64_t extent : shape) region.push_back({0, extent});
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
  for (const int64_t extent : stage.reduction) spatial.push_back({0, extent});
  return spatial;
}

void RegionFinder::addReads(const Stage& reader, const Region& ranges) {
  Bindings bindings;
  for (const Range& range : ranges) {
    const int axis = count(bindings);
    bindings.emplace_back(axis, range.base + Var{axis, range.extent});
  }
  for (const ExprNode* read : loadsOf(reader.body)) {
    if (read->tensor != tensor_) continue;
    for (int axis = 0; axis < count(enclosing_); ++axis) {
      const Range range = rangeOf(read->indices[axis].substitute(bindings));
      if (axis == count(found_)) {
        found_.push_back(range);
      } else {
        found_[axis] = hull(found_[axis], range, enclosing_[axis]);
      }
    }
  }
}

Region RegionFinder::region() const {
  Region region = enclosing_;
  for (int axis = 0; axis < count(found_); ++axis) region[axis] = clip(found_[axis], region[axis]);
  return region;
}

}  // namespace hone
