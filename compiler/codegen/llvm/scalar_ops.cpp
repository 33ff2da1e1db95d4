#include "compiler/codegen/llvm/scalar_ops.h"

#include "compiler/codegen/llvm/float_math.h"

namespace hone {
namespace {

using llvm::Value;

/// The hardware traps on a zero divisor and on the lowest value over -1.
Value* divideIntegers(IrBuilder& ir, bool isSigned, Value* a, Value* b) {
  const auto number = [&](int value) { return llvm::ConstantInt::getSigned(a->getType(), value); };
  Value* byZero = ir.CreateICmpEQ(b, number(0));
  Value* divisor = ir.CreateSelect(byZero, number(1), b);
  if (!isSigned) return ir.CreateSelect(byZero, number(0), ir.CreateUDiv(a, divisor));
  Value* negates = ir.CreateICmpEQ(b, number(-1));
  Value* quotient = ir.CreateSDiv(a, ir.CreateSelect(negates, number(1), divisor));
  return ir.CreateSelect(byZero, number(0), ir.CreateSelect(negates, ir.CreateNeg(a), quotient));
}

Value* shift(IrBuilder& ir, ScalarOp op, bool isSigned, Value* a, Value* amount) {
  llvm::Type* type = a->getType();
  Value* most = llvm::ConstantInt::get(type, type->getScalarSizeInBits() - 1);
  if (op == ScalarOp::ShiftRight && isSigned)
    return ir.CreateAShr(a, ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, amount, most));
  Value* shifted = op == ScalarOp::ShiftLeft ? ir.CreateShl(a, amount) : ir.CreateLShr(a, amount);
  return ir.CreateSelect(ir.CreateICmpULE(amount, most), shifted, llvm::ConstantInt::get(type, 0));
}

Value* multiplyHigh(IrBuilder& ir, Value* a, Value* b) {
  const auto rounded = [&](Value* x, Value* y) {
    return ir.CreateAdd(ir.CreateMul(x, y), llvm::ConstantInt::get(x->getType(), 1 << 30));
  };
  llvm::Type* type = a->getType();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  const int lanes = vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
  if (lanes % 2 != 0) {
    llvm::Type* wide = type->getWithNewBitWidth(64);
    return ir.CreateTrunc(
        ir.CreateLShr(rounded(ir.CreateSExt(a, wide), ir.CreateSExt(b, wide)), 31), type);
  }
  // Even and odd lanes are multiplied where they lie, so nothing crosses a vector's halves.
  llvm::Type* pairs = llvm::FixedVectorType::get(ir.getInt64Ty(), lanes / 2);
  llvm::SmallVector<int> odd(lanes);
  llvm::SmallVector<int> blend(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    odd[lane] = lane | 1;
    blend[lane] = lane + lane % 2 * lanes;
  }
  const auto evenOf = [&](Value* x) {
    return ir.CreateAShr(ir.CreateShl(ir.CreateBitCast(x, pairs), 32), 32);
  };
  const auto oddOf = [&](Value* x) { return evenOf(ir.CreateShuffleVector(x, odd)); };
  Value* low = ir.CreateBitCast(ir.CreateLShr(rounded(evenOf(a), evenOf(b)), 31), type);
  Value* high = ir.CreateBitCast(ir.CreateShl(rounded(oddOf(a), oddOf(b)), 1), type);
  return ir.CreateShuffleVector(low, high, blend);
}

Value* emitOnIntegers(IrBuilder& ir, ScalarOp op, bool isSigned, Value* a, Value* b) {
  const auto less = [&] { return isSigned ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b); };
  switch (op) {
    case ScalarOp::Add:
      return ir.CreateAdd(a, b);
    case ScalarOp::Sub:
      return ir.CreateSub(a, b);
    case ScalarOp::Mul:
      return ir.CreateMul(a, b);
    case ScalarOp::Div:
      return divideIntegers(ir, isSigned, a, b);
    case ScalarOp::Rem: {
      Value* rest = ir.CreateSub(a, ir.CreateMul(divideIntegers(ir, isSigned, a, b), b));
      return ir.CreateSelect(ir.CreateIsNull(b), b, rest);
    }
    case ScalarOp::And:
      return ir.CreateAnd(a, b);
    case ScalarOp::Or:
      return ir.CreateOr(a, b);
    case ScalarOp::Xor:
      return ir.CreateXor(a, b);
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight:
      return shift(ir, op, isSigned, a, b);
    case ScalarOp::FromBfloat:
      return ir.CreateBitCast(
          ir.CreateShl(ir.CreateZExt(a, a->getType()->getWithNewBitWidth(32)), 16),
          a->getType()->getWithNewType(ir.getFloatTy()));
    case ScalarOp::FromHalf:
      return ir.CreateFPExt(ir.CreateBitCast(a, a->getType()->getWithNewType(ir.getHalfTy())),
                            a->getType()->getWithNewType(ir.getFloatTy()));
    case ScalarOp::MulHigh:
      return multiplyHigh(ir, a, b);
    case ScalarOp::Abs:
      return isSigned ? ir.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, ir.getFalse()) : a;
    case ScalarOp::Min:
      return ir.CreateSelect(less(), a, b);
    case ScalarOp::Max:
      return ir.CreateSelect(less(), b, a);
    case ScalarOp::Equal:
      return ir.CreateICmpEQ(a, b);
    case ScalarOp::Less:
      return less();
    case ScalarOp::LessEqual:
      return isSigned ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    default:
      throw std::logic_error("not an operation on integers");
  }
}

/// LLVM's saturating conversion takes the lanes one by one on x86.
Value* saturateToShort(IrBuilder& ir, DType to, llvm::Type* type, Value* value) {
  const auto number = [&](int64_t integer) {
    return llvm::ConstantFP::get(value->getType(), static_cast<double>(integer));
  };
  // Max ignores a NaN in its second operand, and so gives the lowest value for it.
  if (lowestInteger(to) < 0)
    value = ir.CreateSelect(ir.CreateFCmpORD(value, value), value, number(0));
  value = emitOnFloats(ir, ScalarOp::Max, number(lowestInteger(to)), value);
  value = emitOnFloats(ir, ScalarOp::Min, value, number(highestInteger(to)));
  return ir.CreateTrunc(ir.CreateFPToSI(value, type->getWithNewBitWidth(32)), type);
}

Value* emitCast(IrBuilder& ir, DType from, DType to, Value* value) {
  llvm::Type* type = value->getType()->getWithNewType(llvmType(ir, to));
  Value* zero = llvm::Constant::getNullValue(value->getType());
  if (to == DType::Bool) {
    return isFloat(from) ? ir.CreateFCmpUNE(value, zero) : ir.CreateICmpNE(value, zero);
  }
  if (isFloat(from) && isFloat(to)) return ir.CreateFPCast(value, type);
  if (from == DType::Float16)
    return emitCast(ir, DType::Float32, to, emitCast(ir, from, DType::Float32, value));
  if (isFloat(from)) {
    if (info(to).bytes <= 2) return saturateToShort(ir, to, type, value);
    const auto convert =
        info(to).kind == 'i' ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
    return ir.CreateIntrinsic(convert, {type, value->getType()}, {value});
  }
  const bool isSigned = info(from).kind == 'i';
  if (!isFloat(to)) return ir.CreateIntCast(value, type, isSigned);
  return isSigned ? ir.CreateSIToFP(value, type) : ir.CreateUIToFP(value, type);
}

}  // namespace

llvm::Type* llvmType(IrBuilder& builder, DType dtype) {
  if (dtype == DType::Float16) return builder.getHalfTy();
  if (dtype == DType::Float64) return builder.getDoubleTy();
  return isFloat(dtype) ? builder.getFloatTy() : builder.getIntNTy(8 * info(dtype).bytes);
}

Value* emitScalarOp(IrBuilder& builder, ScalarOp op, DType from, DType to,
                    llvm::ArrayRef<Value*> args) {
  if (op == ScalarOp::Select) {
    return builder.CreateSelect(builder.CreateIsNotNull(args[0]), args[1], args[2]);
  }
  Value* result = nullptr;
  if (op == ScalarOp::Cast) {
    result = emitCast(builder, from, to, args[0]);
  } else if (op == ScalarOp::Bitcast) {
    result =
        builder.CreateBitCast(args[0], args[0]->getType()->getWithNewType(llvmType(builder, to)));
  } else if (isFloat(from)) {
    result = emitOnFloats(builder, op, args.front(), args.back());
  } else {
    result = emitOnIntegers(builder, op, info(from).kind == 'i', args.front(), args.back());
  }
  if (!result->getType()->isIntOrIntVectorTy(1)) return result;
  return builder.CreateZExt(result, result->getType()->getWithNewType(builder.getInt8Ty()));
}

}  // namespace hone
