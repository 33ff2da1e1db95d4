#include "compiler/codegen/llvm/shuffles.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InstIterator.h>

#include <bit>

namespace hone {
namespace {

int64_t widthOf(const llvm::Value* value) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return type == nullptr ? 1 : type->getNumElements();
}

int64_t paddedWidth(int64_t lanes) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lanes)));
}

class Widener {
 public:
  void run(llvm::Function& function) {
    std::vector<llvm::Instruction*> odd;
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (widthOf(&instruction) != paddedWidth(widthOf(&instruction))) odd.push_back(&instruction);
    }
    for (llvm::Instruction* value : odd) {
      const bool isPhi = llvm::isa<llvm::PHINode>(value);
      std::vector<llvm::Use*> crossing;
      for (llvm::Use& use : value->uses()) {
        const auto* user = llvm::cast<llvm::Instruction>(use.getUser());
        const bool crosses = isPhi || user->getParent() != value->getParent();
        if (crosses && !llvm::isa<llvm::PHINode>(user) && !paddings_.contains(user))
          crossing.push_back(&use);
      }
      for (llvm::Use* use : crossing) {
        IrBuilder beforeUser(llvm::cast<llvm::Instruction>(use->getUser()));
        use->set(lanesOf(beforeUser, wide(value), 0, widthOf(value)));
      }
    }
    std::erase_if(odd,
                  [](const llvm::Instruction* value) { return !llvm::isa<llvm::PHINode>(value); });
    for (llvm::Instruction* phi : odd) phi->dropAllReferences();
    for (llvm::Instruction* phi : odd) phi->eraseFromParent();
  }

 private:
  llvm::Value* wide(llvm::Value* value) {
    if (llvm::Value* known = widened_.lookup(value)) return known;
    const int64_t lanes = paddedWidth(widthOf(value));
    auto* phi = llvm::dyn_cast<llvm::PHINode>(value);
    if (phi == nullptr) {
      IrBuilder after(value->getContext());
      // A constant is folded, and needs no place.
      if (auto* instruction = llvm::dyn_cast<llvm::Instruction>(value))
        after.SetInsertPoint(instruction->getNextNode());
      llvm::Value* padded = lanesOf(after, value, 0, lanes);
      paddings_.insert(padded);
      return widened_[value] = padded;
    }
    llvm::PHINode* padded =
        IrBuilder(phi).CreatePHI(llvm::FixedVectorType::get(phi->getType()->getScalarType(), lanes),
                                 phi->getNumIncomingValues());
    widened_[value] = padded;
    for (llvm::Use& incoming : phi->incoming_values())
      padded->addIncoming(wide(incoming), phi->getIncomingBlock(incoming));
    return padded;
  }

  llvm::DenseMap<llvm::Value*, llvm::Value*> widened_;
  llvm::SmallPtrSet<const llvm::Value*, 32> paddings_;
};

}  // namespace

llvm::Value* lanesOf(IrBuilder& ir, llvm::Value* vector, int64_t first, int64_t lanes) {
  if (first == 0 && lanes == widthOf(vector)) return vector;
  const int64_t defined = std::min(lanes, widthOf(vector) - first);
  return ir.CreateShuffleVector(vector,
                                llvm::createSequentialMask(first, defined, lanes - defined));
}

llvm::Value* interleaved(IrBuilder& ir, const Vectors& rows) {
  return ir.CreateShuffleVector(llvm::concatenateVectors(ir, rows),
                                llvm::createInterleaveMask(widthOf(rows[0]), rows.size()));
}

Vectors transposed(IrBuilder& ir, Vectors rows) {
  const int64_t height = count(rows);
  const int64_t width = widthOf(rows[0]);
  const int64_t paddedHeight = paddedWidth(height);
  const int64_t lanes = std::max(paddedWidth(width), paddedHeight);
  for (llvm::Value*& row : rows) row = lanesOf(ir, row, 0, lanes);
  rows.resize(paddedHeight, llvm::PoisonValue::get(rows[0]->getType()));

  // Each round interleaves the upper half of the rows with the lower, like a deck of cards.
  const llvm::SmallVector<int> riffle = llvm::createInterleaveMask(lanes, 2);
  for (int64_t round = 1; round < paddedHeight; round *= 2) {
    Vectors next;
    for (int64_t row = 0; row < paddedHeight / 2; ++row) {
      for (const int64_t first : {int64_t{0}, lanes}) {
        next.push_back(ir.CreateShuffleVector(rows[row], rows[row + paddedHeight / 2],
                                              llvm::ArrayRef(riffle).slice(first, lanes)));
      }
    }
    rows = std::move(next);
  }
  Vectors columns;
  for (int64_t at = 0; at < width * paddedHeight; at += paddedHeight)
    columns.push_back(lanesOf(ir, rows[at / lanes], at % lanes, height));
  return columns;
}

void widenAcrossBlocks(llvm::Function& function) { Widener().run(function); }

}  // namespace hone
