#include "compiler/codegen/llvm/phase_emitter.h"

#include <llvm/IR/Module.h>

#include <set>

#include "compiler/codegen/llvm/amx_tiles.h"
#include "compiler/codegen/llvm/interleave.h"
#include "compiler/codegen/llvm/partial_sums.h"
#include "compiler/codegen/llvm/value_emitter.h"

namespace hone {
namespace {

using llvm::BasicBlock;
using llvm::Value;

/// Whether `stmt` stores to `buffer` a vector that takes a long chain of operations, in straight
/// code that does not read `buffer`.
bool isLongChain(const Stmt& stmt, int buffer) {
  if (stmt.kind != Stmt::Kind::For || stmt.loop != LoopKind::Vector) return false;
  const Stmt& store = stmt.body.at(0);
  bool costly = false;
  bool independent = store.buffer == buffer && !store.combine;
  forEachNode(store.value, [&](const ExprNode& node) {
    costly = costly || (node.kind == ExprKind::Apply && isCostly(node.op));
    independent = independent && node.kind != ExprKind::Guard && node.tensor != buffer;
  });
  return costly && independent;
}

/// How many of the first vector loops of `block` each add a chain of dot products to another total.
int chainsOfDots(std::span<const Stmt> block) {
  std::set<Index> totals;
  for (const Stmt& loop : block) {
    if (loop.kind != Stmt::Kind::For || loop.loop != LoopKind::Vector) break;
    const Stmt& store = loop.body.at(0);
    if (uses(store.value, ExprKind::Guard) || !store.combine || !isFloat(store.value->type) ||
        store.buffer != block[0].body[0].buffer || !uses(store.value, ScalarOp::DotQuads) ||
        !totals.insert(store.offset.substitute({{loop.var.id, 0}})).second)
      break;
  }
  return count(totals);
}

/// How many of the first vector loops of `block` store a tile by its columns: each scatters its
/// lanes, one element behind those of the loop before.
int columnsOfTile(std::span<const Stmt> block, int most) {
  const Stmt& first = block[0].body.at(0);
  const Var lane = block[0].var;
  if (first.offset.stride(lane.id) == 0 || first.offset.stride(lane.id) == 1) return 0;
  const auto continuesTile = [&](const Stmt& loop, int column) {
    if (loop.kind != Stmt::Kind::For || loop.loop != LoopKind::Vector) return false;
    const Stmt& store = loop.body.at(0);
    const std::vector<const ExprNode*> reads = loadsOf(store.value);
    return loop.var.id == lane.id && store.buffer == first.buffer && !store.combine &&
           store.offset == first.offset + column &&
           std::ranges::count(reads, store.buffer, &ExprNode::tensor) == 0;
  };
  int columns = 0;
  while (columns < std::min(most, count(block)) && continuesTile(block[columns], columns))
    ++columns;
  return columns;
}

class PhaseEmitter {
 public:
  PhaseEmitter(const Target& target, const Kernel& kernel, llvm::Function& function)
      : target_(target),
        function_(function),
        ir_(function.getContext()),
        values_(target, kernel, function, ir_),
        tiles_(values_, ir_, std::bind_front(&PhaseEmitter::emitIf, this)),
        isMapped_(!microKernelsOf(kernel).empty()) {
    llvm::FastMathFlags flags;
    flags.setAllowContract();
    ir_.setFastMathFlags(flags);
  }

  void emit(const Block& phase) {
    ir_.SetInsertPoint(newBlock());
    continueIn(newBlock());
    emitJob(phase, function_.getArg(3));
    tiles_.release();
    ir_.CreateRetVoid();
  }

 private:
  BasicBlock* newBlock() { return BasicBlock::Create(ir_.getContext(), "", &function_); }

  void continueIn(BasicBlock* block) {
    ir_.CreateBr(block);
    ir_.SetInsertPoint(block);
  }

  void emitIf(Value* condition, const std::function<void()>& body) {
    BasicBlock* inside = newBlock();
    BasicBlock* after = newBlock();
    ir_.CreateCondBr(condition, inside, after);
    ir_.SetInsertPoint(inside);
    values_.inControlFlow(body);
    after->moveAfter(ir_.GetInsertBlock());
    continueIn(after);
  }

  Value* tripsOf(const Stmt& loop) { return values_.index(loop.limit.value_or(loop.var.extent)); }

  Value* jobsOf(const Block& block) {
    if (!isParallel(block)) return ir_.getInt64(1);
    Value* jobs = ir_.getInt64(0);
    for (const Stmt& loop : block)
      jobs = ir_.CreateAdd(jobs, ir_.CreateMul(tripsOf(loop), jobsOf(loop.body)));
    return jobs;
  }

  /// Jobs are numbered through the parallel loops in order, as a serial run would meet them.
  void emitJob(const Block& block, Value* job) {
    if (!isParallel(block)) return emitBlock(block);
    for (const Stmt& loop : block) {
      Value* perIteration = jobsOf(loop.body);
      Value* jobs = ir_.CreateMul(perIteration, tripsOf(loop));
      const auto body = [&] {
        values_.bind(loop.var.id, ir_.CreateUDiv(job, perIteration));
        emitJob(loop.body, ir_.CreateURem(job, perIteration));
      };
      if (block.size() == 1) return body();
      emitIf(ir_.CreateICmpULT(job, jobs), body);
      job = ir_.CreateSub(job, jobs);
    }
  }

  void emitLet(const Stmt& let) {
    Value* value = values_.index(let.offset);
    // A needless bound would tie the code to its ranges, and the cache of kernels would miss.
    const Interval range = let.offset.range();
    if (!let.isWithinRange && range.lowest < 0)
      value = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, value, ir_.getInt64(0));
    if (!let.isWithinRange && range.highest >= let.var.extent)
      value =
          ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, value, ir_.getInt64(let.var.extent - 1));
    values_.bind(let.var.id, value);
    values_.inControlFlow([&] { emitBlock(let.body); });
  }

  void emitLoop(const Stmt& loop) {
    Value* trips = tripsOf(loop);
    if (!loop.limit) return emitIterations(loop, trips);
    emitIf(ir_.CreateICmpSGT(trips, ir_.getInt64(0)), [&] { emitIterations(loop, trips); });
  }

  /// At least one.
  void emitIterations(const Stmt& loop, Value* trips) {
    BasicBlock* before = ir_.GetInsertBlock();
    BasicBlock* head = newBlock();
    continueIn(head);
    llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    counter->addIncoming(ir_.getInt64(0), before);
    values_.bind(loop.var.id, counter);
    values_.inControlFlow([&] { emitBlock(loop.body); });
    Value* next = ir_.CreateAdd(counter, ir_.getInt64(1), "", true, true);
    counter->addIncoming(next, ir_.GetInsertBlock());
    BasicBlock* after = newBlock();
    ir_.CreateCondBr(ir_.CreateICmpNE(next, trips), head, after);
    ir_.SetInsertPoint(after);
  }

  void emitPrefetch(const Stmt& stmt) {
    constexpr int kRead = 0;
    constexpr int kAllLevels = 3;
    constexpr int kData = 1;
    ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                        {values_.address(stmt.buffer, stmt.offset), ir_.getInt32(kRead),
                         ir_.getInt32(kAllLevels), ir_.getInt32(kData)});
  }

  /// Emits the vector store at `first`, interleaved with the next few if all are long chains.
  /// Returns how many it took.
  int emitVectors(std::span<const Stmt> block, int first) {
    constexpr int kMostChains = 6;
    const std::span<const Stmt> rest = block.subspan(first);
    if (const int columns = columnsOfTile(rest, target_.lanes); columns > 1) {
      values_.storeTransposed(rest.first(columns));
      return columns;
    }
    const int buffer = block[first].body.at(0).buffer;
    int chains = chainsOfDots(rest);
    while (first + chains < count(block) && isLongChain(block[first + chains], buffer)) ++chains;
    // A masked store may write back its other lanes, so it must stay behind the one before.
    const int taken =
        chains == 0 || std::ranges::any_of(rest.first(chains),
                                           [](const Stmt& loop) { return loop.limit.has_value(); })
            ? 1
            : static_cast<int>(ceilDiv(chains, ceilDiv(chains, kMostChains)));
    BasicBlock& code = *ir_.GetInsertBlock();
    llvm::Instruction* last = code.empty() ? nullptr : &code.back();
    for (const Stmt& loop : rest.first(taken)) values_.store(loop.body.at(0), loop.var, loop.limit);
    if (taken > 1) interleaveAfter(code, last);
    return taken;
  }

  /// Emits the first statements of `block` by their micro-kernel, and returns how many it took.
  int emitMapped(std::span<const Stmt> block) {
    if (partialSums_ != nullptr) return partialSums_->addTerms(block);
    if (tileStep_ != nullptr) {
      if (tileStep_->loop != block.data()) return 0;
      tiles_.multiply(*tileStep_);
      return 1;
    }
    if (const std::optional<TileStep> step = tileStepOf(block[0], target_)) {
      tiles_.loadSums(*step);
      tileStep_ = &*step;
      emitBlock(block.first(1));
      tileStep_ = nullptr;
      tiles_.storeSums(*step);
      return 1;
    }
    const int statements = PartialSums::reach(block, target_);
    if (statements == 0) return 0;
    PartialSums sums(target_, values_, ir_);
    partialSums_ = &sums;
    emitBlock(block.first(statements));
    partialSums_ = nullptr;
    sums.addToResults();
    return statements;
  }

  void emitBlock(std::span<const Stmt> block) {
    for (int at = 0; at < count(block); ++at) {
      const Stmt& stmt = block[at];
      if (const int taken = isMapped_ ? emitMapped(block.subspan(at)) : 0; taken > 0) {
        at += taken - 1;
      } else if (stmt.kind == Stmt::Kind::Store) {
        values_.store(stmt, {-1, 1});
      } else if (stmt.kind == Stmt::Kind::Prefetch) {
        emitPrefetch(stmt);
      } else if (stmt.kind == Stmt::Kind::Let) {
        emitLet(stmt);
      } else if (stmt.kind == Stmt::Kind::If) {
        emitIf(values_.condition(stmt.bounds), [&] { emitBlock(stmt.body); });
      } else if (stmt.loop == LoopKind::Vector) {
        at += emitVectors(block, at) - 1;
      } else {
        emitLoop(stmt);
      }
    }
  }

  const Target& target_;
  llvm::Function& function_;
  IrBuilder ir_;
  ValueEmitter values_;
  TileEmitter tiles_;
  bool isMapped_;
  /// What holds the sums of the statements that are being emitted, unless their buffer does.
  PartialSums* partialSums_ = nullptr;
  const TileStep* tileStep_ = nullptr;
};

}  // namespace

llvm::Function* emitPhase(llvm::Module& module, const Target& target, const Kernel& kernel,
                          const Block& phase) {
  IrBuilder types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  auto* signature = llvm::FunctionType::get(types.getVoidTy(),
                                            {pointer, pointer, pointer, types.getInt64Ty()}, false);
  auto* function = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, "", module);
  function->setDoesNotThrow();
  for (const unsigned argument : {0, 1, 2})
    function->addParamAttr(argument, llvm::Attribute::NoAlias);
  PhaseEmitter(target, kernel, *function).emit(unroll(phase));
  return function;
}

}  // namespace hone
