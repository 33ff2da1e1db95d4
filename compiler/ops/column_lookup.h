// Reads of weights that a run chooses: the columns of a product's weights, as a tied embedding
// takes them, and the matrix of one expert among several.
#pragma once

#include <map>

#include "compiler/ops/op.h"

namespace hone {

/// A row of `depth` elements for each index.
TensorType typeOfColumns(DType dtype, const TensorType& indices, int64_t depth);

/// Reads matrices at the column that operand 1 gives. They lie in the panels in which a product
/// stores them, so a package holds one copy for both.
class ColumnLookup {
 public:
  explicit ColumnLookup(const OpCall& op)
      : op_(op), column_(op.program.newLookupVar(op.shape(0)[1])) {}

  Expr at(int operand, const Index& row);
  /// Adds the result, whose element is made of those.
  int define(const Expr& element) const;

 private:
  const OpCall& op_;
  Var column_;
  std::map<int, int> panels_;  ///< The stage of each operand.
};

/// Fails unless `experts` has one number for each of the rows.
void checkExperts(const TensorType& rows, const TensorType& experts);

/// An element of the matrix number `expert` of an operand.
Expr ofExpert(const OpCall& op, int operand, const Expr& expert, Indices indices);

}  // namespace hone
