#include "compiler/codegen/llvm/value_emitter.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/Analysis/VectorUtils.h>

#include <bit>
#include <numeric>

#include "compiler/codegen/llvm/dot_product.h"
#include "compiler/codegen/llvm/shuffles.h"

namespace hone {

using llvm::Value;
using Storage = Buffer::Storage;

namespace {

bool isReadOnly(const Buffer& buffer) {
  return buffer.storage == Storage::Input || buffer.storage == Storage::Constant;
}

/// Whether the bound may hold for one of the lanes `at - 1` and `at`, and not for the other.
bool canChangeAt(const Bound& bound, int lane, int64_t at) {
  if (!bound.index.uses(lane)) return false;
  const int64_t stride = bound.index.stride(lane).value_or(0);
  if (stride == 0) return true;
  int64_t period = 0;  // The other variables move the index by multiples of this.
  for (const Index::Term& term : bound.index.terms()) {
    if (!term.uses(lane)) period = std::gcd(period, term.scale);
  }
  const int64_t lower = bound.index.constant() + std::min(stride * (at - 1), stride * at);
  return llvm::any_of(std::array{bound.begin, bound.end}, [&](int64_t edge) {
    const int64_t gap = period == 0 ? edge - 1 - lower : floorMod(edge - 1 - lower, period);
    return gap >= 0 && gap < std::abs(stride);
  });
}

}  // namespace

ValueEmitter::ValueEmitter(const Target& target, const Kernel& kernel, llvm::Function& function,
                           IrBuilder& builder)
    : target_(target),
      kernel_(kernel),
      function_(function),
      ir_(builder),
      bases_(kernel.buffers.size()) {
  for (int buffer = 0; buffer < count(kernel.buffers); ++buffer)
    isInvariant_.push_back(isReadOnly(kernel.buffers[buffer]) && !canOverwrite(kernel, buffer));
}

void ValueEmitter::inControlFlow(const std::function<void()>& emit) {
  std::erase_if(known_.loads, [&](const auto& entry) {
    return !isReadOnly(kernel_.buffers[std::get<0>(entry.first)]);
  });
  Known outside = known_;
  emit();
  known_ = std::move(outside);
}

/// An extent is loaded once, at the entry.
Value* ValueEmitter::variable(int id) {
  if (id < kFirstExtentVar || id >= kFirstLoopVar || vars_.contains(id)) return vars_.at(id);
  IrBuilder entry(function_.getEntryBlock().getTerminator());
  Value* slot =
      entry.CreateConstGEP1_64(entry.getPtrTy(), function_.getArg(0), kernel_.arguments.size());
  Value* extents = entry.CreateLoad(entry.getPtrTy(), slot);
  Value* place = entry.CreateConstGEP1_64(entry.getInt64Ty(), extents, id - kFirstExtentVar);
  return vars_[id] = entry.CreateLoad(entry.getInt64Ty(), place);
}

Value* ValueEmitter::atom(const Index::Term& term) {
  if (term.kind == Index::Term::Kind::Variable) return variable(term.id);
  if (term.kind == Index::Term::Kind::Product)
    return ir_.CreateNSWMul(index(*term.dividend), variable(term.id));
  // Shifted to be non-negative, unsigned division rounds down as an Index does.
  const int64_t shift = std::max<int64_t>(0, ceilDiv(-term.dividend->range().lowest, term.modulus));
  Value* dividend = index(*term.dividend + shift * term.modulus);
  Value* divisor = ir_.getInt64(term.modulus);
  if (term.kind == Index::Term::Kind::Remainder) return ir_.CreateURem(dividend, divisor);
  Value* quotient = ir_.CreateUDiv(dividend, divisor);
  return shift == 0 ? quotient : ir_.CreateSub(quotient, ir_.getInt64(shift));
}

Value* ValueEmitter::index(const Index& index) {
  if (index.isConstant()) return ir_.getInt64(index.constant());
  if (const auto found = known_.indices.find(index); found != known_.indices.end())
    return found->second;
  Value* result = nullptr;
  if (index.constant() != 0) {
    result =
        ir_.CreateNSWAdd(this->index(index - index.constant()), ir_.getInt64(index.constant()));
  } else {
    // The innermost variable is added last, so that the rest is invariant in its loop.
    const Index::Term& last = *std::ranges::max_element(index.terms(), {}, &Index::Term::lowestVar);
    result = atom(last);
    if (last.scale != 1) result = ir_.CreateNSWMul(result, ir_.getInt64(last.scale));
    if (index.terms().size() > 1)
      result = ir_.CreateNSWAdd(this->index(index - Index(last)), result);
  }
  return known_.indices[index] = result;
}

Value* ValueEmitter::condition(const Bounds& bounds) {
  Value* all = nullptr;
  for (const Bound& bound : bounds) {
    Value* holds =
        ir_.CreateICmpULT(index(bound.index - bound.begin), ir_.getInt64(bound.end - bound.begin));
    all = all == nullptr ? holds : ir_.CreateAnd(all, holds);
  }
  return all;
}

llvm::Type* ValueEmitter::typeOf(DType dtype, int64_t lanes) {
  llvm::Type* element = llvmType(ir_, dtype);
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Constant* ValueEmitter::literal(const ExprNode& node) {
  llvm::Type* type = llvmType(ir_, node.type);
  return isFloat(node.type) ? llvm::ConstantFP::get(type, node.real)
                            : llvm::ConstantInt::get(type, node.integer, true);
}

Value* ValueEmitter::widen(Value* value) {
  if (lane_.extent == 1 || value->getType()->isVectorTy()) return value;
  return ir_.CreateVectorSplat(lane_.extent, value);
}

Value* ValueEmitter::dot(const ExprNode& node, Value* sum) {
  Value* data = widen(value(node.args[0]));
  return emitDot(ir_, target_, node, widen(sum), data, widen(value(node.args[1])));
}

/// Evaluates a temporary expression, with another variable as the lane.
Value* ValueEmitter::valueOver(Var lane, const Expr& expr) {
  const Var outer = std::exchange(lane_, lane);
  auto outerExprs = std::exchange(known_.exprs, {});
  Value* outerMask = std::exchange(mask_, nullptr);
  Value* result = widen(value(expr));
  mask_ = outerMask;
  lane_ = outer;
  known_.exprs = std::move(outerExprs);
  return result;
}

Value* ValueEmitter::packed(const ExprNode& node) {
  const Expr& part = node.args[0];
  const int64_t words = usesVar(part, lane_.id) ? lane_.extent : 1;
  const Var all{node.var.id, words * node.var.extent};
  const Expr flat = rewrite(
      part, {{lane_.id, Index(all) / node.var.extent}, {all.id, Index(all) % node.var.extent}});
  const auto inOrder = [&](const ExprNode* read) {
    const std::optional<int64_t> stride = read->indices[0].stride(all.id);
    return stride == 0 || stride == 1;
  };
  if (words == 1 || std::ranges::all_of(loadsOf(flat), inOrder))
    return ir_.CreateBitCast(valueOver(all, flat), typeOf(node.type, words));
  llvm::Type* type = typeOf(node.type, words);
  Value* result = llvm::Constant::getNullValue(type);
  for (int64_t at = 0; at < node.var.extent; ++at) {
    Value* bits = ir_.CreateZExt(valueOver(lane_, rewrite(part, {{node.var.id, at}})), type);
    result = ir_.CreateOr(result, ir_.CreateShl(bits, at * 8 * info(part->type).bytes));
  }
  return result;
}

Value* ValueEmitter::position(const Index& at) {
  if (lane_.extent == 1 || !at.uses(lane_.id)) return index(atLane(at, 0));
  Value* positions = llvm::PoisonValue::get(typeOf(DType::Int64, lane_.extent));
  for (int64_t lane = 0; lane < lane_.extent; ++lane)
    positions = ir_.CreateInsertElement(positions, index(atLane(at, lane)), lane);
  return positions;
}

/// Null unless `node` adds dot products of unsigned bytes to a sum, one after the other.
Value* ValueEmitter::unsignedDots(const ExprNode& node) {
  const auto is = [](const ExprNode& one, ScalarOp op) {
    return one.kind == ExprKind::Apply && one.op == op;
  };
  const auto addsDot = [&](const ExprNode& one) {
    return is(one, ScalarOp::Add) && is(*one.args[1], ScalarOp::DotQuads) &&
           one.args[1]->args[0]->type == DType::UInt32;
  };
  std::vector<const ExprNode*> sums;
  for (const ExprNode* rest = &node; addsDot(*rest); rest = rest->args[0].get())
    sums.insert(sums.begin(), rest);
  if (sums.empty()) return nullptr;
  Value* start = widen(value(sums[0]->args[0]));
  DotOperands operands;
  for (const ExprNode* sum : sums) {
    Value* bytes = widen(value(sum->args[1]->args[0]));
    operands.emplace_back(bytes, widen(value(sum->args[1]->args[1])));
  }
  return emitUnsignedDots(ir_, target_, *node.args[1], start, operands);
}

Value* ValueEmitter::apply(const ExprNode& node) {
  if (Value* sum = unsignedDots(node)) return sum;
  if (isDot(node.op)) return dot(node, literal(*zeroOf(node.type)));
  llvm::SmallVector<Value*, 3> args;
  for (const Expr& arg : node.args) args.push_back(value(arg));
  if (llvm::any_of(args, [](const Value* arg) { return arg->getType()->isVectorTy(); })) {
    for (Value*& arg : args) arg = widen(arg);
  }
  return emitScalarOp(ir_, node.op, node.args.back()->type, node.type, args);
}

/// Evaluates `expr` for runs of lanes, within each of which its guard is uniform.
Value* ValueEmitter::inPieces(const Expr& expr, const std::function<bool(int64_t)>& startsPiece) {
  const Var whole = lane_;
  Value* result = llvm::PoisonValue::get(typeOf(expr->type, whole.extent));
  for (int64_t first = 0, end = 1; first < whole.extent; first = end++) {
    while (end < whole.extent && !startsPiece(end)) ++end;
    const Var lane{whole.id, end - first};
    Value* piece = valueOver(lane, rewrite(expr, {{whole.id, Index(lane) + first}}));
    if (lane.extent == 1) {
      result = ir_.CreateInsertElement(result, piece, first);
      continue;
    }
    std::vector<int> spread(whole.extent, 0);
    llvm::SmallVector<int, 16> blend = llvm::createSequentialMask(0, whole.extent, 0);
    std::iota(spread.begin() + first, spread.begin() + end, 0);
    std::iota(blend.begin() + first, blend.begin() + end, static_cast<int>(whole.extent + first));
    result = ir_.CreateShuffleVector(result, ir_.CreateShuffleVector(piece, spread), blend);
  }
  return result;
}

Value* ValueEmitter::eitherOf(Value* condition, DType dtype,
                              const std::function<Value*(int side)>& emit) {
  const auto newBlock = [&] { return llvm::BasicBlock::Create(ir_.getContext(), "", &function_); };
  const std::array branches{newBlock(), newBlock()};
  llvm::BasicBlock* after = newBlock();
  ir_.CreateCondBr(condition, branches[0], branches[1]);
  llvm::PHINode* result = IrBuilder(after).CreatePHI(typeOf(dtype, lane_.extent), 2);
  for (int side = 0; side < 2; ++side) {
    ir_.SetInsertPoint(branches[side]);
    Known outside = known_;
    Value* branchValue = emit(side);
    known_ = std::move(outside);
    result->addIncoming(branchValue, ir_.GetInsertBlock());
    ir_.CreateBr(after);
  }
  ir_.SetInsertPoint(after);
  return result;
}

/// Whether it can be evaluated for all lanes, with masks on its loads.
bool ValueEmitter::canBeMasked(const Expr& expr) const {
  bool can = target_.has("avx2");
  forEachNode(expr, [&](const ExprNode& node) {
    if (node.kind != ExprKind::Load) {
      can = can && (node.kind == ExprKind::Apply || node.kind == ExprKind::Literal);
      return;
    }
    const int64_t lanes = contiguousLanes(node.indices[0]).value_or(0);
    const bool hasMask = info(node.type).bytes == 4 || target_.has("avx512bw");
    can = can && (lanes == 1 || (lanes > 1 && hasMask));
  });
  return can;
}

/// A load that all lanes share may be out of range unless one of them passes.
Value* ValueEmitter::masked(const Expr& guard) {
  Value* mask = maskOf(guard->bounds);
  Value* fill = widen(literal(*guard->args[1]));
  return eitherOf(ir_.CreateOrReduce(mask), guard->type, [&](int side) {
    if (side == 1) return fill;
    mask_ = mask;
    Value* inside = widen(value(guard->args[0]));
    mask_ = nullptr;
    return ir_.CreateSelect(mask, inside, fill);
  });
}

Value* ValueEmitter::guarded(const Expr& expr) {
  const Bounds& bounds = expr->bounds;
  const int lane = lane_.id;
  const auto startsPiece = [&](int64_t at) {
    return llvm::any_of(bounds, [&](const Bound& bound) { return canChangeAt(bound, lane, at); });
  };
  const ExprNode& inside = *expr->args[0];
  const ExprNode& outside = *expr->args[1];
  const int64_t lanes =
      inside.kind == ExprKind::Load ? contiguousLanes(inside.indices[0]).value_or(0) : 0;
  const bool isPadding = lanes > 0 && outside.kind == ExprKind::Literal;
  if (llvm::any_of(llvm::seq<int64_t>(1, lane_.extent), startsPiece)) {
    const auto stepsEvenly = [&](const Bound& bound) {
      return bound.index.stride(lane).has_value();
    };
    if (!llvm::all_of(bounds, stepsEvenly) || outside.kind != ExprKind::Literal)
      return inPieces(expr, startsPiece);
    // An edge that a run gives may lie at any lane, which is worth even the masks of AVX2.
    const bool isWorthMasking =
        llvm::any_of(bounds, [](const Bound& bound) { return bound.index.usesExtent(); }) &&
        canBeMasked(expr->args[0]);
    if (lanes == lane_.extent && (isWorthMasking || hasMaskedLoads(inside.tensor)))
      return readMasked(inside.tensor, atLane(inside.indices[0], 0), maskOf(bounds),
                        widen(literal(outside)));
    if (isWorthMasking) return masked(expr);
    return inPieces(expr, startsPiece);
  }
  Bounds uniform = bounds;
  for (Bound& bound : uniform) bound.index = atLane(bound.index, 0);
  Value* holds = condition(uniform);
  if (isPadding && mask_ == nullptr && isReadOnly(kernel_.buffers[inside.tensor])) {
    // Padding needs no branch: read either the tensor or a row of the fill value.
    Value* padding = constantAddress(
        llvm::ConstantVector::getSplat(llvm::ElementCount::getFixed(lanes), literal(outside)));
    Value* element = address(inside.tensor, atLane(inside.indices[0], 0));
    return readFrom(inside.tensor, ir_.CreateSelect(holds, element, padding), lanes);
  }
  return eitherOf(holds, expr->type, [&](int side) { return widen(value(expr->args[side])); });
}

Value* ValueEmitter::valueAt(const Expr& lookup, Value* position, const Expr& body) {
  // An enclosing lookup may bind the same variable, so nothing known about it carries over.
  Value* shadowed = std::exchange(vars_[lookup->var.id], position);
  Known outside = std::exchange(known_, {});
  Value* result = value(body);
  known_ = std::move(outside);
  vars_[lookup->var.id] = shadowed;
  return result;
}

Value* ValueEmitter::lookedUp(const Expr& expr) {
  Value* positions = value(expr->args[0]);
  const auto positionOf = [&](int64_t lane) {
    Value* position =
        positions->getType()->isVectorTy() ? ir_.CreateExtractElement(positions, lane) : positions;
    position = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, position, ir_.getInt64(0));
    return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, position,
                                     ir_.getInt64(expr->var.extent - 1));
  };
  if (lane_.extent == 1 || !usesVar(expr->args[0], lane_.id))
    return valueAt(expr, positionOf(0), expr->args[1]);
  const Var whole = std::exchange(lane_, {lane_.id, 1});
  Value* result = llvm::PoisonValue::get(typeOf(expr->type, whole.extent));
  for (int64_t lane = 0; lane < whole.extent; ++lane) {
    Value* element = valueAt(expr, positionOf(lane), rewrite(expr->args[1], {{whole.id, lane}}));
    result = ir_.CreateInsertElement(result, element, lane);
  }
  lane_ = whole;
  return result;
}

Value* ValueEmitter::value(const Expr& expr) {
  if (expr->kind == ExprKind::Literal) return literal(*expr);
  if (expr->kind == ExprKind::Load) return read(expr->tensor, expr->indices[0]);
  if (expr->kind == ExprKind::Position) return position(expr->indices[0]);
  if (const auto found = known_.exprs.find(expr.get()); found != known_.exprs.end())
    return found->second;
  Value* result = expr->kind == ExprKind::Apply   ? apply(*expr)
                  : expr->kind == ExprKind::Guard ? guarded(expr)
                  : expr->kind == ExprKind::Pack  ? packed(*expr)
                                                  : lookedUp(expr);
  return known_.exprs[expr.get()] = result;
}

Value* ValueEmitter::reduceLanes(ScalarOp reducer, DType dtype, Value* vector) {
  // With VNNI, LLVM 19 takes the halving below for a dot product of four bytes, and drops the rest.
  if (reducer == ScalarOp::Add && !isFloat(dtype)) return ir_.CreateAddReduce(vector);
  const auto combine = [&](Value* a, Value* b) {
    return emitScalarOp(ir_, reducer, dtype, dtype, {a, b});
  };
  Value* identity = widen(literal(*identityOf(reducer, dtype)));
  // Drops NaNs, as a loop would.
  if (reducer == ScalarOp::Min || reducer == ScalarOp::Max) vector = combine(identity, vector);
  auto lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lane_.extent)));
  vector = ir_.CreateShuffleVector(vector, identity, llvm::createSequentialMask(0, lanes, 0));
  while ((lanes /= 2) > 0) {
    Value* low = ir_.CreateShuffleVector(vector, llvm::createSequentialMask(0, lanes, 0));
    vector =
        combine(low, ir_.CreateShuffleVector(vector, llvm::createSequentialMask(lanes, lanes, 0)));
  }
  return ir_.CreateExtractElement(vector, uint64_t{0});
}

}  // namespace hone
