#include "compiler/codegen/llvm/float_math.h"

#include <llvm/IR/Module.h>

#include <numbers>

#include "compiler/loops/approximate_math.h"

namespace hone {
namespace {

using llvm::Value;

/// Float32 functions as plain arithmetic, which vectorizes at any width on any target.
/// The coefficients are minimax fits. But for the approximate ones, their relative error is below
/// 1e-7.
class FloatMath {
 public:
  FloatMath(IrBuilder& builder, llvm::Type* type) : ir_(builder), type_(type) {}

  Value* min(Value* a, Value* b) { return ir_.CreateSelect(ir_.CreateFCmpOLT(b, a), b, a); }
  Value* max(Value* a, Value* b) { return ir_.CreateSelect(ir_.CreateFCmpOGT(b, a), b, a); }

  Value* exp(Value* x) {
    constexpr double kLn2High = 0x1.63p-1;
    return reducedExp(x, {kLn2High, std::numbers::ln2 - kLn2High},
                      {2, 1.999999414, 0.9999829846, 0.333352731, 0.08379593862, 0.01658061166});
  }

  Value* approxExp(Value* x) { return reducedExp(x, {std::numbers::ln2}, approximate::kTwiceExp); }

  Value* approxErf(Value* x) {
    return clamp(ir_.CreateFMul(x, polynomial(ir_.CreateFMul(x, x), approximate::kErf)), -1, 1);
  }

  Value* approxTanh(Value* x) {
    return saturatingOdd(x, approximate::kTanhLimit, approximate::kTanhNumerator,
                         approximate::kTanhDenominator);
  }

  /// A sum this large has no bits for a fraction, and keeps the integer in its low ones.
  Value* nearest(Value* x) {
    Value* rounder = number(0x1.8p23);
    return ir_.CreateSub(bitsOf(ir_.CreateFAdd(x, rounder)), bitsOf(rounder));
  }

  Value* toBfloat(Value* x) {
    Value* bits = bitsOf(x);
    Value* rounded = ir_.CreateAdd(bits, llvm::ConstantInt::get(bits->getType(), 0x8000));
    rounded = ir_.CreateSelect(ir_.CreateFCmpORD(x, x), rounded, bitsOf(number(NAN)));
    return ir_.CreateTrunc(ir_.CreateLShr(rounded, 16), type_->getWithNewType(ir_.getInt16Ty()));
  }

  /// log(x) = n ln 2 + 2 atanh(s), with x = 2^n m, m within sqrt(2) of 1, and s = (m - 1) / (m +
  /// 1).
  Value* log(Value* x) {
    constexpr uint32_t kHalfSqrt2 = 0x3f3504f3;
    llvm::Type* integers = type_->getWithNewType(ir_.getInt32Ty());
    Value* subnormal = ir_.CreateFCmpOLT(x, number(0x1p-126));
    Value* bits = ir_.CreateBitCast(
        ir_.CreateSelect(subnormal, ir_.CreateFMul(x, number(0x1p24)), x), integers);
    Value* power =
        ir_.CreateAShr(ir_.CreateSub(bits, llvm::ConstantInt::get(integers, kHalfSqrt2)), 23);
    Value* m = ir_.CreateBitCast(ir_.CreateSub(bits, ir_.CreateShl(power, 23)), type_);
    Value* n = ir_.CreateFSub(ir_.CreateSIToFP(power, type_),
                              ir_.CreateSelect(subnormal, number(24), number(0)));
    Value* s = ir_.CreateFDiv(ir_.CreateFSub(m, number(1)), ir_.CreateFAdd(m, number(1)));
    Value* series = polynomial(ir_.CreateFMul(s, s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
    Value* result = multiplyAdd(n, number(std::numbers::ln2), ir_.CreateFMul(s, series));
    result = ir_.CreateSelect(ir_.CreateFCmpOLT(x, number(HUGE_VAL)), result, x);
    result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, number(0)), number(-HUGE_VAL), result);
    return ir_.CreateSelect(ir_.CreateFCmpOLT(x, number(0)), number(NAN), result);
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

  Value* bitsOf(Value* x) { return ir_.CreateBitCast(x, type_->getWithNewType(ir_.getInt32Ty())); }

  /// exp(x) = 2 exp(r) * 2^(n-1), with x = n ln 2 + r. Halving the power lets n reach 128, and
  /// makes the lowest n give exactly zero.
  Value* reducedExp(Value* x, llvm::ArrayRef<double> partsOfLn2, llvm::ArrayRef<double> twiceExp) {
    constexpr double kRounder = 0x1.8p23 + 126;  // Leaves the biased n-1 in the low mantissa bits.
    x = clamp(x, -87.4, 89);
    Value* rounded = multiplyAdd(x, number(std::numbers::log2e), number(kRounder));
    Value* n = ir_.CreateFSub(rounded, number(kRounder));
    for (const double part : partsOfLn2) x = multiplyAdd(n, number(-part), x);
    Value* twice = polynomial(x, twiceExp);
    return ir_.CreateFMul(twice, ir_.CreateBitCast(ir_.CreateShl(bitsOf(rounded), 23), type_));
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

/// Calls the C library once for each lane.
Value* callLibrary(IrBuilder& ir, ScalarOp op, Value* a, Value* b) {
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(a->getType())) {
    Value* result = llvm::PoisonValue::get(a->getType());
    for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
      Value* one =
          callLibrary(ir, op, ir.CreateExtractElement(a, lane), ir.CreateExtractElement(b, lane));
      result = ir.CreateInsertElement(result, one, lane);
    }
    return result;
  }
  llvm::SmallVector<Value*, 2> operands{a};
  if (info(op).function == nullptr) operands.push_back(b);
  const llvm::SmallVector<llvm::Type*, 2> types(operands.size(), a->getType());
  const std::string name = std::string(nameOf(op)) + (a->getType()->isFloatTy() ? "f" : "");
  llvm::CallInst* call =
      ir.CreateCall(ir.GetInsertBlock()->getModule()->getOrInsertFunction(
                        name, llvm::FunctionType::get(a->getType(), types, false)),
                    operands);
  call->setDoesNotAccessMemory();  // Nothing reads errno.
  return call;
}

}  // namespace

Value* emitOnFloats(IrBuilder& ir, ScalarOp op, Value* a, Value* b) {
  FloatMath math(ir, a->getType());
  const bool isSingle = a->getType()->getScalarType()->isFloatTy();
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
    case ScalarOp::Abs:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
    case ScalarOp::Floor:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
    case ScalarOp::RoundEven:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, a);
    case ScalarOp::RoundAway:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::round, a);
    case ScalarOp::Exp:
      return isSingle ? math.exp(a) : callLibrary(ir, op, a, b);
    case ScalarOp::Log:
      return isSingle ? math.log(a) : callLibrary(ir, op, a, b);
    case ScalarOp::Erf:
      return isSingle ? math.erf(a) : callLibrary(ir, op, a, b);
    case ScalarOp::Tanh:
      return isSingle ? math.tanh(a) : callLibrary(ir, op, a, b);
    case ScalarOp::ApproxExp:
      return math.approxExp(a);
    case ScalarOp::ApproxErf:
      return math.approxErf(a);
    case ScalarOp::ApproxTanh:
      return math.approxTanh(a);
    case ScalarOp::Nearest:
      return math.nearest(a);
    case ScalarOp::ToBfloat:
      return math.toBfloat(a);
    case ScalarOp::ToHalf:
      return ir.CreateBitCast(ir.CreateFPTrunc(a, a->getType()->getWithNewType(ir.getHalfTy())),
                              a->getType()->getWithNewType(ir.getInt16Ty()));
    default:
      return callLibrary(ir, op, a, b);
  }
}

}  // namespace hone
