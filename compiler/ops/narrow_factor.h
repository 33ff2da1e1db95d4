// Rounds the operands of a float32 product to a narrow format, in stages of the product's own.
#pragma once

#include <functional>

#include "compiler/loops/program.h"
#include "compiler/ops/precision.h"

namespace hone {

using ElementSource = std::function<Expr(const Indices&)>;

/// A factor once it is rounded.
struct NarrowStages {
  int values = -1;
  int scales = -1;  ///< One for each line, and none for bfloat16.
};

/// One operand of a product. A *line* of it is the elements that one sum takes.
struct Factor {
  std::string name;
  Dims shape;
  int firstDepthAxis = 0;  ///< A line runs along the axes from this one on,
  int depthAxes = 1;       ///< of which there are this many.
  ElementSource at;
  /// The size of the line at the other axes' indices, if there is a cheaper way than to reduce it.
  ElementSource sizeAt;
  /// Whether an infinity must keep its sign, which takes a clamp. Else it only keeps its results
  /// from being finite.
  bool keepsInfinities = true;
  std::optional<NarrowStages> rounded;  ///< If another kernel has done that. It replaces `at`.
  int64_t extraBits = 0;   ///< By which the steps of int8 are finer. It is then stored as int16.
  bool isRest = false;     ///< It stands for what rounding to int8 or bfloat16 has left over.
  bool isRunTime = false;  ///< A kernel rounds it, although it is a constant.
};

/// The size of a line is the reduction of a term for each element. For int16 and float16 it is the
/// sum of the squares. For bytes it is the bits of the largest magnitude, among which a NaN comes
/// last.
ScalarOp sizeReducer(NarrowFormat format);
Expr sizeTerm(NarrowFormat format, const Expr& element);

/// Adds the stages that round a factor. Except in bfloat16, each line has a scale of its own.
class NarrowFactor {
 public:
  NarrowFactor(Program& program, NarrowFormat format, const Factor& factor);

  const NarrowStages& stages() const { return stages_; }

  /// An element as the product takes it: an int32 or a float32.
  Expr termAt(Indices indices) const;

  /// `sum` times the scale of the line through `indices`.
  Expr rescale(const Expr& sum, Indices indices) const;

 private:
  template <class List>
  List withoutDepth(List list) const {
    list.erase(list.begin() + firstDepthAxis_, list.begin() + firstDepthAxis_ + depthAxes_);
    return list;
  }

  Expr sizeOfLines(NarrowFormat format, const Factor& factor);
  Expr scaledAndRounded(NarrowFormat format, const Factor& factor);

  Program& program_;
  NarrowFormat format_;
  int firstDepthAxis_;
  int depthAxes_;
  NarrowStages stages_;
};

}  // namespace hone
