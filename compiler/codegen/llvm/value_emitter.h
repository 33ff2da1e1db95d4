#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "compiler/codegen/llvm/scalar_ops.h"
#include "compiler/loops/kernel.h"
#include "compiler/target/target.h"

namespace hone {

/// Emits the indices, loads, stores and expressions of one function. Inside a vector loop a value
/// is a vector if it depends on the lane, and a scalar otherwise.
class ValueEmitter {
 public:
  /// `function` has the signature of hone_job_function, and an entry block that stays open.
  ValueEmitter(const Target& target, const Kernel& kernel, llvm::Function& function,
               IrBuilder& builder);

  void bind(int var, llvm::Value* value) { vars_[var] = value; }
  llvm::Value* index(const Index& index);
  llvm::Value* condition(const Bounds& bounds);
  llvm::Value* address(int buffer, const Index& offset);
  llvm::Value* constantAddress(llvm::Constant* value);
  /// Of all lanes, or of those below `limit`.
  void store(const Stmt& stmt, Var lane, const std::optional<Index>& limit = {});
  /// Of vector loops whose stores scatter their lanes, each one element behind the one before.
  void storeTransposed(std::span<const Stmt> loops);
  void addTo(int buffer, const Index& first, llvm::Value* vector);
  /// After a store that this has not emitted.
  void forgetLoadsOf(int buffer);

  /// Runs `emit`, whose blocks may repeat or be skipped, without reusing loads across its edges.
  void inControlFlow(const std::function<void()>& emit);

 private:
  /// Values that are already computed on every path to the insertion point.
  struct Known {
    std::map<Index, llvm::Value*> indices;
    /// By buffer, lanes, offset and mask.
    std::map<std::tuple<int, int64_t, Index, const llvm::Value*>, llvm::Value*> loads;
    std::map<std::pair<int64_t, Index>, llvm::Value*> masks;  // By lanes and limit.
    std::unordered_map<const ExprNode*, llvm::Value*> exprs;
  };

  llvm::Value* base(int buffer);
  llvm::Value* variable(int id);
  llvm::Value* atom(const Index::Term& term);
  llvm::Value* widen(llvm::Value* value);
  llvm::Type* typeOf(DType dtype, int64_t lanes);
  llvm::Constant* literal(const ExprNode& node);
  std::optional<int64_t> contiguousLanes(const Index& offset) const;
  Index atLane(const Index& offset, int64_t lane) const;

  llvm::Value* value(const Expr& expr);
  /// Emits side 0 for where the condition holds, and side 1 for where it does not.
  llvm::Value* eitherOf(llvm::Value* condition, DType dtype,
                        const std::function<llvm::Value*(int side)>& emit);
  llvm::Value* position(const Index& at);
  llvm::Value* apply(const ExprNode& node);
  llvm::Value* read(int buffer, const Index& offset);
  llvm::Value* readFrom(int buffer, llvm::Value* pointer, int64_t lanes);
  llvm::Value* readNearby(int buffer, const Index& offset);
  llvm::Value* readMasked(int buffer, const Index& first, llvm::Value* mask, llvm::Value* fill);
  llvm::Value* maskOf(const Bounds& bounds);
  llvm::Value* lanesBelow(const Index& limit);
  bool fitsStack(int buffer, const Index& offset) const;
  void writeMasked(int buffer, const Index& offset, llvm::Value* vector);
  bool hasMaskedLoads(int buffer) const;
  bool canBeMasked(const Expr& expr) const;
  llvm::Value* masked(const Expr& guard);
  llvm::Value* guarded(const Expr& expr);
  llvm::Value* lookedUp(const Expr& expr);
  llvm::Value* valueAt(const Expr& lookup, llvm::Value* position, const Expr& body);
  llvm::Value* packed(const ExprNode& node);
  llvm::Value* unsignedDots(const ExprNode& node);
  llvm::Value* dot(const ExprNode& node, llvm::Value* sum);
  llvm::Value* valueOver(Var lane, const Expr& expr);
  llvm::Value* inPieces(const Expr& expr, const std::function<bool(int64_t)>& startsPiece);
  llvm::Value* reduceLanes(ScalarOp reducer, DType dtype, llvm::Value* vector);

  const Target& target_;
  const Kernel& kernel_;
  llvm::Function& function_;
  IrBuilder& ir_;
  std::vector<llvm::Value*> bases_;
  std::vector<bool> isInvariant_;  ///< Of each buffer: no store of the kernel changes its memory.
  std::unordered_map<int, llvm::Value*> vars_;
  Var lane_{-1, 1};
  llvm::Value* mask_ = nullptr;  ///< The lanes that loads may touch, if not all.
  Known known_;
};

}  // namespace hone
