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
  bool isKept = false;  ///< It ends one part of a chain, and is stored like a function's result.

  int rank() const { return type.rank(); }
  int axisCount() const { return rank() + count(reduction); }
  int64_t extent(int axis) const {
    return axis < rank() ? type.shape[axis] : reduction[axis - rank()];
  }
  bool isComputed() const { return source == Source::Computed; }
  bool reduces() const { return !reduction.empty(); }
};

/// Tensor expressions with one result. A stage's id is its position, and stays valid for good.
class Program {
 public:
  /// Numbers the name if it is taken. The latest stage is the output until one is set.
  int add(Stage stage);
  int compute(std::string name, Shape shape, Expr body);
  int reduce(std::string name, Shape shape, ScalarOp reducer, Shape reduction, Expr body);

  /// An element of stage `id`, or its value if that is the same literal everywhere.
  Expr at(int id, Indices indices) const;

  /// A variable for a Lookup or a Pack, distinct from all others of this program.
  Var newLookupVar(int64_t extent) { return {nextLookupVar_++, extent}; }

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
  int output_ = -1;
  int nextLookupVar_ = kFirstLookupVar;
};

/// Binds a stage's axes 0, 1, ... to `indices`.
Bindings bindAxes(const Indices& indices);

std::string print(const Program& program, int root);

}  // namespace hone
