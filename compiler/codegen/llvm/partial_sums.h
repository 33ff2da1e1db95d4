#pragma once

#include <map>

#include "compiler/codegen/llvm/mapped_term.h"
#include "compiler/codegen/llvm/shuffles.h"
#include "compiler/codegen/llvm/value_emitter.h"

namespace hone {

/// For micro-kernels whose registers hold sums otherwise than a row of results does: in squares, or
/// in float16. Such sums start at zero, and are added to the results after the statements that they
/// span.
class PartialSums {
 public:
  /// How many of the first statements of `block` one of these can span. It is 0 unless they have a
  /// term for it.
  static int reach(std::span<const Stmt> block, const Target& target);

  PartialSums(const Target& target, ValueEmitter& values, IrBuilder& builder);

  /// Emits the terms at the start of `block`, and returns their number.
  int addTerms(std::span<const Stmt> block);
  void addToResults();

 private:
  /// Of two rows, which are the same one where it has no partner.
  struct Rows {
    MappedTerm upper;
    MappedTerm lower;
    std::vector<llvm::AllocaInst*> pieces;  ///< One for each call of the instruction.
  };

  Rows& rowsOf(const MappedTerm& upper, const MappedTerm& lower);
  llvm::Value* wordsAt(const MappedTerm::Place& place, DType word, int64_t first, int64_t words);
  void multiply(const MappedTerm& upper, const MappedTerm& lower);

  const Target& target_;
  ValueEmitter& values_;
  IrBuilder& ir_;
  llvm::Instruction* start_;
  std::map<std::tuple<int, Index, Index, int64_t>, Rows> rows_;
};

}  // namespace hone
