#pragma once

#include <vector>

#include "compiler/loops/program.h"

namespace hone {

/// `extent` consecutive positions from `base`, which depends on no axis of a stage.
struct Range {
  Index base;
  int64_t extent = 1;
  /// An *open* range is cut short at this position, where the axis ends in each run.
  std::optional<Dim> end;

  bool isWholeOpenAxis() const { return end && base == 0 && extent == end->capacity(); }
};

using Region = std::vector<Range>;

Region wholeRegion(const Dims& dims);
Shape extentsOf(const Region& region);
Indices originOf(const Region& region);

/// `spatial` followed by the whole of the stage's reduction axes.
Region withReduction(const Stage& stage, Region spatial);

/// Accumulates the part of one tensor that its readers need.
class RegionFinder {
 public:
  /// `enclosing` is known to hold all that is read, and stands in where nothing less is provable.
  RegionFinder(int tensor, Region enclosing) : tensor_(tensor), enclosing_(std::move(enclosing)) {}

  /// Adds what `reader` reads while its axes run over `ranges`.
  void addReads(const Stage& reader, const Region& ranges);

  /// Always within `enclosing`.
  Region region() const;

 private:
  int tensor_;
  Region enclosing_;
  Region found_;
};

}  // namespace hone
