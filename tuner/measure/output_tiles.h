#pragma once

#include "compiler/loops/program.h"

namespace hone {

/// The steps that the interpreter takes for a program, which even a copy costs.
double workOf(const Program& program);

/// Cuts the output of a program into runs of consecutive elements that can be interpreted apart.
class OutputTiles {
 public:
  /// `program` must outlive this object. With the length of a row as `fewestElements`, no row is
  /// cut.
  explicit OutputTiles(const Program& program, int64_t fewestElements = 1);

  int64_t size() const;
  int64_t tileOf(int64_t element) const;
  int64_t firstElementOf(int64_t tile) const;

  /// With the same operands. Its output is the tile, and it computes only what that needs.
  Program programFor(int64_t tile) const;

 private:
  void cutInto(int64_t elements);
  int64_t tilesPerRow() const { return ceilDiv(shape_[axis_], length_); }

  const Program& program_;
  Shape shape_;   ///< Of the output, after a leading 1.
  int axis_ = 0;  ///< A tile has one position of the axes before this, and all of those after it.
  int64_t length_ = 1;
  int64_t innerElements_ = 1;
};

}  // namespace hone
