#include "compiler/codegen/scalar_ops.h"

#include <numbers>

namespace hone {
namespace {

using llvm::Value;

/// Float functions as plain arithmetic, which vectorizes at any width on any target.
/// The coefficients are minimax fits of the relative error, which stays below 1e-7 before rounding.
class FloatMath {
 public:
  FloatMath(IrBuilder& builder, llvm::Type* type) : ir_(builder), type_(type) {}

  Value* min(Value* a, Value* b) { return ir_.CreateSelect(ir_.CreateFCmpOLT(b, a), b, a); }
  Value* max(Value* a, Value* b) { return ir_.CreateSelect(ir_.CreateFCmpOGT(b, a), b, a); }

  /// exp(x) = 2 exp(r) * 2^(n-1), with x = n ln 2 + r. Halving the power lets n reach 128, and
  /// makes the lowest n give exactly zero.
  Value* exp(Value* x) {
    constexpr double kRounder = 0x1.8p23 + 126;  // Leaves the biased n-1 in the low mantissa bits.
    constexpr double kLn2High = 0x1.63p-1;
    x = clamp(x, -87.4, 89);
    Value* rounded = multiplyAdd(x, number(std::numbers::log2e), number(kRounder));
    Value* n = ir_.CreateFSub(rounded, number(kRounder));
    Value* r = multiplyAdd(n, number(-kLn2High), x);
    r = multiplyAdd(n, number(kLn2High - std::numbers::ln2), r);
    Value* twice =
        polynomial(r, {2, 1.999999414, 0.9999829846, 0.333352731, 0.08379593862, 0.01658061166});
    Value* bits = ir_.CreateBitCast(rounded, type_->getWithNewType(ir_.getInt32Ty()));
    return ir_.CreateFMul(twice, ir_.CreateBitCast(ir_.CreateShl(bits, 23), type_));
  }

  Value* erf(Value* x) {
    return saturatingOdd(
        x, 4.3,
        {1.128379148, 1.896671126e-1, 5.266812320e-2, 3.738358882e-3, 2.850625620e-4,
         2.066472176e-6},
        {1, 5.014208838e-1, 1.138190792e-1, 1.491430292e-2, 1.157379398e-3, 3.827002826e-5});
  }

  Value* tanh(Value* x) {
    return saturatingOdd(
        x, 12, {9.999999795e-1, 1.338102908e-1, 3.495592101e-3, 2.060914303e-5, 1.335473675e-8},
        {1, 4.671434468e-1, 2.587699762e-2, 3.285641116e-4, 7.776590982e-7});
  }

 private:
  Value* number(double value) { return llvm::ConstantFP::get(type_, value); }
  Value* clamp(Value* x, double low, double high) { return min(max(x, number(low)), number(high)); }
  Value* multiplyAdd(Value* a, Value* b, Value* c) {
    return ir_.CreateFAdd(ir_.CreateFMul(a, b), c);
  }

  Value* polynomial(Value* x, llvm::ArrayRef<double> ascending) {
    Value* sum = number(ascending.back());
    for (const double coefficient : llvm::reverse(ascending.drop_back())) {
      sum = multiplyAdd(sum, x, number(coefficient));
    }
    return sum;
  }

  /// x P(x^2) / Q(x^2). The fit has passed 1 by `limit`, so large arguments give exactly 1 or -1.
  Value* saturatingOdd(Value* x, double limit, llvm::ArrayRef<double> p, llvm::ArrayRef<double> q) {
    x = clamp(x, -limit, limit);
    Value* square = ir_.CreateFMul(x, x);
    Value* numerator = ir_.CreateFMul(x, polynomial(square, p));
    return clamp(ir_.CreateFDiv(numerator, polynomial(square, q)), -1, 1);
  }

  IrBuilder& ir_;
  llvm::Type* type_;
};

Value* emitOnFloats(IrBuilder& ir, ScalarOp op, Value* a, Value* b) {
  FloatMath math(ir, a->getType());
  switch (op) {
    case ScalarOp::Add:
      return ir.CreateFAdd(a, b);
    case ScalarOp::Sub:
      return ir.CreateFSub(a, b);
    case ScalarOp::Mul:
      return ir.CreateFMul(a, b);
    case ScalarOp::Div:
      return ir.CreateFDiv(a, b);
    case ScalarOp::Min:
      return math.min(a, b);
    case ScalarOp::Max:
      return math.max(a, b);
    case ScalarOp::Equal:
      return ir.CreateFCmpOEQ(a, b);
    case ScalarOp::Less:
      return ir.CreateFCmpOLT(a, b);
    case ScalarOp::LessEqual:
      return ir.CreateFCmpOLE(a, b);
    case ScalarOp::Sqrt:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
    case ScalarOp::Exp:
      return math.exp(a);
    case ScalarOp::Erf:
      return math.erf(a);
    case ScalarOp::Tanh:
      return math.tanh(a);
    default:
      throw std::logic_error("not an operation on floats");
  }
}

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

Value* emitCast(IrBuilder& ir, DType from, DType to, Value* value) {
  llvm::Type* type = value->getType()->getWithNewType(llvmType(ir, to));
  Value* zero = llvm::Constant::getNullValue(value->getType());
  if (to == DType::Bool) {
    return isFloat(from) ? ir.CreateFCmpUNE(value, zero) : ir.CreateICmpNE(value, zero);
  }
  if (isFloat(from)) {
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
  } else if (isFloat(from)) {
    result = emitOnFloats(builder, op, args.front(), args.back());
  } else {
    result = emitOnIntegers(builder, op, info(from).kind == 'i', args.front(), args.back());
  }
  if (!result->getType()->isIntOrIntVectorTy(1)) return result;
  return builder.CreateZExt(result, result->getType()->getWithNewType(builder.getInt8Ty()));
}

}  // namespace hone
