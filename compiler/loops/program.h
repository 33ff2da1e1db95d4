#pragma once

#include <string>
#include <vector>

#include "compiler/loops/expr.h"

namespace hone {

/// One tensor of a Program. A computed one is `body` over its own axes, numbered from 0, reduced
/// by `reducer` over the `reduction` axes, which are numbered after them.
struct Stage {
  enum class Source : uint8_t { Input, Constant, Computed };

  std::string name;
  TensorType type;
  Source source = Source::Computed;
  Expr body;
  Shape reduction;
  ScalarOp reducer = ScalarOp::Add;
  bool isKept = false;     ///< It ends one part of a chain, and is stored like a function's result.
  bool isRunTime = false;  ///< A kernel computes it, even from constants alone.
  Dims varyingReduction;   ///< Empty unless a reduction axis varies; then the extents of all.
  /// If Winograd's tiles cover it: the span of one along each spatial axis, and then how far apart
  /// its results lie along the last.
  Shape tiling;

  int rank() const { return type.rank(); }
  int axisCount() const { return rank() + count(reduction); }
  int64_t extent(int axis) const {
    return axis < rank() ? type.shape[axis] : reduction[axis - rank()];
  }
  Dims reductionDims() const {
    return varyingReduction.empty() ? Dims(reduction) : varyingReduction;
  }
  Dim dim(int axis) const {
    return axis < rank() ? type.dim(axis) : reductionDims()[axis - rank()];
  }
  bool varies() const { return type.varies() || !varyingReduction.empty(); }
  void setDims(Dims dims) { type = TensorType::of(type.dtype, std::move(dims)); }
  void setReduction(Dims dims);
  bool isComputed() const { return source == Source::Computed; }
  bool reduces() const { return !reduction.empty(); }
};

/// Tensor expressions with one result. A stage's id is its position, and stays valid for good.
class Program {
 public:
  /// Numbers the name if it is taken. The latest stage is the output until one is set.
  int add(Stage stage);
  int compute(std::string name, Dims shape, Expr body);
  int reduce(std::string name, Dims shape, ScalarOp reducer, Dims reduction, Expr body);

  /// An element of stage `id`, or its value if that is the same literal everywhere.
  Expr at(int id, Indices indices) const;

  /// A variable for a Lookup or a Pack, distinct from all others of this program.
  Var newLookupVar(int64_t extent) { return {nextLookupVar_++, extent}; }

  /// The variable that holds `dim`, which varies and is never negative.
  Var varOf(const Dim& dim);
  Index indexOf(const Dim& dim);
  /// Adds the condition `0 <= index < end` to `bounds`.
  void bound(Bounds& bounds, const Index& index, const Dim& end);
  /// `inside` where `0 <= index < end`, and else `outside`.
  Expr below(const Index& index, const Dim& end, Expr inside, Expr outside);
  /// The value of each such variable, from kFirstExtentVar on.
  const Dims& extents() const { return extents_; }

  Stage& operator[](int id) { return stages_[id]; }
  const Stage& operator[](int id) const { return stages_[id]; }
  int size() const { return count(stages_); }
  int find(std::string_view name) const;  ///< -1 if there is none.

  int output() const { return output_ < 0 ? size() - 1 : output_; }
  void setOutput(int id) { output_ = id; }

  /// The stages that the caller supplies, in the order of the function's operands.
  std::vector<int> operands() const;
  std::vector<int> producersOf(int id) const;

  /// The stages that `root` depends on and `root` itself, producers first.
  std::vector<int> ancestors(int root) const;
  std::vector<int> consumersOf(int id) const;

  /// For each stage, whether it is known at compile time. The output never counts as known.
  std::vector<bool> constantStages() const;

  /// The arithmetic that the output needs; a multiply-add counts as two.
  double flops() const;

 private:
  std::vector<Stage> stages_;
  Dims extents_;
  int output_ = -1;
  int nextLookupVar_ = kFirstLookupVar;
};

/// Variables `firstId`, `firstId + 1`, ... over the capacities of `dims`.
inline Indices axesOf(const Dims& dims, int firstId = 0) {
  return axesOver(dims.capacities(), firstId);
}

/// Binds a stage's axes 0, 1, ... to `indices`.
Bindings bindAxes(const Indices& indices);

std::string print(const Program& program, int root);

}  // namespace hone
