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
  /// The open tail of a loop is cut short here instead, which is never beyond `end`.
  std::optional<Index> stop;
  bool isMaskedVector = false;  ///< It stops after its first position, and is meant for one vector.

  bool operator==(const Range&) const = default;
  bool isWholeOpenAxis() const { return end && base == 0 && extent == end->capacity(); }
};

using Region = std::vector<Range>;

Region wholeRegion(const Dims& dims);
Shape extentsOf(const Region& region);
Indices originOf(const Region& region);

/// `spatial` followed by the whole of the stage's reduction axes.
Region withReduction(const Stage& stage, Region spatial);

/// The axis of `reader` that a read passes on unchanged to `axis` of a tensor of the same extent.
std::optional<int> axisPassedOn(const Stage& reader, const ExprNode& read, const Stage& tensor,
                                int axis);

/// Accumulates the part of one tensor that its readers need.
class RegionFinder {
 public:
  /// `enclosing` is known to hold all that is read, and stands in where nothing less is provable.
  RegionFinder(const Program& program, int tensor, Region enclosing)
      : program_(program), tensor_(tensor), enclosing_(std::move(enclosing)) {}

  /// Adds what `reader` reads while its axes run over `ranges`.
  void addReads(const Stage& reader, const Region& ranges);

  /// Always within `enclosing`.
  Region region() const;

 private:
  const Program& program_;
  int tensor_;
  Region enclosing_;
  Region found_;
  std::vector<bool> isReadersOwn_;  ///< Of each axis: all reads pass on one range of their reader.
};

}  // namespace hone
