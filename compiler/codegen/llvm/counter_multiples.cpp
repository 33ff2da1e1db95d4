#include "compiler/codegen/llvm/counter_multiples.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/PatternMatch.h>

namespace hone {
namespace {

/// `loop` is one block, which `entry` leads into.
void accumulateMultiplesOf(llvm::PHINode& counter, llvm::BasicBlock& entry,
                           llvm::BasicBlock& loop) {
  using namespace llvm::PatternMatch;
  llvm::Constant* step = nullptr;
  if (!counter.getType()->isIntegerTy() || !match(counter.getIncomingValueForBlock(&loop),
                                                  m_Add(m_Specific(&counter), m_Constant(step))))
    return;
  for (llvm::User* user : llvm::to_vector(counter.users())) {
    llvm::Value* factor = nullptr;
    if (!match(user, m_CombineOr(m_c_Mul(m_Specific(&counter), m_Value(factor)),
                                 m_Shl(m_Specific(&counter), m_Value(factor)))))
      continue;
    auto* product = llvm::cast<llvm::BinaryOperator>(user);
    const auto* computed = llvm::dyn_cast<llvm::Instruction>(factor);
    if (product->getParent() != &loop || (computed != nullptr && computed->getParent() == &loop))
      continue;
    llvm::IRBuilder<> ir(entry.getTerminator());
    llvm::Value* first =
        ir.CreateBinOp(product->getOpcode(), counter.getIncomingValueForBlock(&entry), factor);
    llvm::Value* stride = ir.CreateBinOp(product->getOpcode(), step, factor);
    ir.SetInsertPoint(&counter);
    llvm::PHINode* sum = ir.CreatePHI(counter.getType(), 2);
    ir.SetInsertPoint(loop.getTerminator());
    sum->addIncoming(first, &entry);
    sum->addIncoming(ir.CreateAdd(sum, stride), &loop);
    product->replaceAllUsesWith(sum);
    product->eraseFromParent();
  }
}

}  // namespace

void accumulateCounterMultiples(llvm::Function& function) {
  for (llvm::BasicBlock& loop : function) {
    // New sums go before their counter, so this does not meet them.
    for (llvm::PHINode& counter : loop.phis()) {
      const int back = counter.getBasicBlockIndex(&loop);
      if (back >= 0 && counter.getNumIncomingValues() == 2)
        accumulateMultiplesOf(counter, *counter.getIncomingBlock(1 - back), loop);
    }
  }
}

}  // namespace hone
