#include "compiler/codegen/llvm/interleave.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/BasicBlock.h>

#include <algorithm>
#include <climits>
#include <vector>

namespace hone {

void interleaveAfter(llvm::BasicBlock& block, llvm::Instruction* last) {
  llvm::DenseMap<const llvm::Value*, int> depths;
  std::vector<llvm::Instruction*> order;
  for (auto at = last == nullptr ? block.begin() : std::next(last->getIterator());
       at != block.end(); ++at) {
    int depth = 0;
    for (const llvm::Value* operand : at->operand_values())
      depth = std::max(depth, depths.lookup(operand));
    depths[&*at] = at->mayWriteToMemory() ? INT_MAX : depth + 1;
    order.push_back(&*at);
  }
  std::ranges::stable_sort(order, {}, [&](auto* one) { return depths.lookup(one); });
  for (llvm::Instruction* instruction : order) instruction->moveBefore(block, block.end());
}

}  // namespace hone
