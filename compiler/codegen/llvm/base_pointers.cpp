#include "compiler/codegen/llvm/base_pointers.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

#include <span>

namespace hone {
namespace {

struct Access {
  llvm::Use* address = nullptr;
  int64_t distance = 0;  ///< From the first of its group.
};

struct Group {
  const llvm::SCEV* first = nullptr;
  std::vector<Access> accesses;
};

/// Returns whether one of the groups takes it.
bool join(llvm::Use& address, std::span<Group> groups, llvm::ScalarEvolution& evolution) {
  const llvm::SCEV* own = evolution.getSCEV(address);
  for (Group& group : groups) {
    const auto* distance =
        llvm::dyn_cast<llvm::SCEVConstant>(evolution.getMinusSCEV(own, group.first));
    if (distance == nullptr) continue;
    group.accesses.push_back({&address, distance->getAPInt().getSExtValue()});
    return true;
  }
  return false;
}

std::vector<Group> groupsOf(llvm::Function& function) {
  const llvm::TargetLibraryInfoImpl noLibrary;
  llvm::TargetLibraryInfo library(noLibrary);
  llvm::AssumptionCache assumptions(function);
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);
  std::vector<Group> groups;
  for (llvm::BasicBlock& block : function) {
    if (loops.getLoopFor(&block) == nullptr) continue;
    const size_t before = groups.size();
    for (llvm::Instruction& instruction : block) {
      if (!instruction.mayReadOrWriteMemory()) continue;
      for (llvm::Use& operand : instruction.operands()) {
        if (llvm::isa<llvm::GetElementPtrInst>(operand) && operand->getType()->isPointerTy() &&
            !join(operand, std::span(groups).subspan(before), evolution))
          groups.push_back({evolution.getSCEV(operand), {{&operand}}});
      }
    }
  }
  return groups;
}

}  // namespace

void shareBasePointers(llvm::Function& function) {
  // LLVM is quick with fewer, and may save an addition.
  constexpr size_t kFewestAccesses = 32;
  llvm::SmallVector<llvm::WeakTrackingVH> replaced;
  for (const Group& group : groupsOf(function)) {
    if (group.accesses.size() < kFewestAccesses) continue;
    const llvm::Use& first = *group.accesses[0].address;
    llvm::IRBuilder<> builder(llvm::cast<llvm::Instruction>(first.getUser()));
    llvm::Value* base = builder.CreateFreeze(first);
    for (const auto& [address, distance] : group.accesses) {
      replaced.emplace_back(address->get());
      address->set(builder.CreatePtrAdd(base, builder.getInt64(distance)));
    }
  }
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
}

}  // namespace hone
