#include "compiler/codegen/llvm/dot_product.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/KnownBits.h>

#include <span>

namespace hone {
namespace {

using llvm::Value;
using Emission = MicroKernel::Emission;

int laneCountOf(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

/// For sums of pairs that together fit an int16, so that they are widened only once.
Value* sumInShorts(IrBuilder& builder, const MicroKernel& ofBytes, const MicroKernel& ofShorts,
                   std::span<const DotOperands::value_type> operands) {
  auto* shorts = llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * ofBytes.columns);
  Value* sum = llvm::Constant::getNullValue(shorts);
  for (const auto& [a, b] : operands) {
    sum = builder.CreateAdd(
        sum, callIntrinsic(builder, ofBytes.intrinsic, shorts,
                           {asParts(builder, ofBytes.dot, a), asParts(builder, ofBytes.dot, b)}));
  }
  return callIntrinsic(builder, ofShorts.intrinsic, operands[0].first->getType(),
                       {sum, llvm::ConstantInt::get(shorts, 1)});
}

const MicroKernel* kernelOfWidth(const Target& target, Emission emission, int lanes) {
  for (const MicroKernel* kernel : microKernelsOf(target)) {
    if (kernel->emission == emission && kernel->columns == lanes) return kernel;
  }
  return nullptr;
}

/// A bound of the unsigned bytes of the first operands, from the masks that they have passed.
int64_t largestByteOf(const IrBuilder& builder, const DotOperands& operands) {
  const llvm::DataLayout& layout = builder.GetInsertBlock()->getModule()->getDataLayout();
  uint64_t bits = 0;
  for (const auto& [bytes, other] : operands)
    bits |= llvm::computeKnownBits(bytes, layout).getMaxValue().getZExtValue();
  return static_cast<uint8_t>(bits | bits >> 8 | bits >> 16 | bits >> 24);
}

class DotEmitter {
 public:
  DotEmitter(IrBuilder& builder, const ExprNode& node)
      : ir_(builder), node_(node), parts_(termsOfWord(node.op, node.args[0]->type)) {}

  Value* plainly(Value* sum, Value* a, Value* b) {
    const bool areFloats = isFloat(node_.type);
    Value* products = areFloats ? nullptr : ir_.CreateMul(partsOf(a, 0, 32), partsOf(b, 1, 32));
    for (int part = 0; part < parts_; ++part) {
      const auto mask = llvm::createStrideMask(part, parts_, laneCountOf(sum));
      sum = areFloats ? ir_.CreateFAdd(sum, ir_.CreateFMul(floatOf(a, part), floatOf(b, part)))
                      : ir_.CreateAdd(sum, ir_.CreateShuffleVector(products, mask));
    }
    return sum;
  }

  Value* with(const MicroKernel& kernel, Value* sum, Value* a, Value* b) {
    const int lanes = laneCountOf(sum);
    if (kernel.emission == Emission::ByElement && lanes > 1) {
      // The element must come last, unless the order tells which operand is unsigned.
      if (llvm::isSplatValue(a) && !kernel.form().isDataUnsigned) std::swap(a, b);
      a = fromOneLane(a, kernel);
      b = fromOneLane(b, kernel);
    }
    llvm::SmallVector<Value*> pieces;
    for (int first = 0; first < lanes; first += kernel.columns) {
      const int taken = std::min(kernel.columns, lanes - first);
      const auto piece = [&](Value* whole) {
        // Spare lanes repeat the first, since an undefined one could spoil the whole result.
        llvm::SmallVector<int> mask(kernel.columns, first);
        for (int lane = 0; lane < taken; ++lane) mask[lane] += lane;
        return ir_.CreateShuffleVector(whole, mask);
      };
      pieces.push_back(once(kernel, piece(sum), piece(a), piece(b)));
    }
    Value* all = pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(ir_, pieces);
    return ir_.CreateShuffleVector(all, llvm::createSequentialMask(0, lanes, 0));
  }

 private:
  /// LLVM would load a shared word into all lanes, which takes a slot of the arithmetic.
  Value* fromOneLane(Value* words, const MicroKernel& kernel) {
    Value* word = llvm::getSplatValue(words);
    if (word == nullptr) return words;
    auto* type = llvm::FixedVectorType::get(word->getType(), kernel.columns);
    Value* floats = ir_.CreateBitCast(ir_.CreateInsertElement(type, word, uint64_t{0}),
                                      type->getWithNewType(ir_.getFloatTy()));
    Value* hidden = ir_.CreateBitCast(ir_.CreateArithmeticFence(floats, floats->getType()), type);
    return ir_.CreateShuffleVector(hidden, llvm::SmallVector<int>(laneCountOf(words), 0));
  }

  Value* floatOf(Value* words, int part) {
    const ScalarOp widening =
        node_.op == ScalarOp::DotBfloats ? ScalarOp::FromBfloat : ScalarOp::FromHalf;
    Value* bits = ir_.CreateTrunc(ir_.CreateLShr(words, uint64_t{16} * part),
                                  words->getType()->getWithNewBitWidth(16));
    return emitScalarOp(ir_, widening, DType::UInt16, DType::Float32, {bits});
  }

  /// The parts of the words of `operand`, each extended to `bits`.
  Value* partsOf(Value* words, int operand, int bits) {
    const DTypeInfo& type = info(node_.args[operand]->type);
    const auto vectorOf = [&](int width) {
      return llvm::FixedVectorType::get(ir_.getIntNTy(width), laneCountOf(words) * parts_);
    };
    Value* parts = ir_.CreateBitCast(words, vectorOf(8 * type.bytes / parts_));
    return ir_.CreateIntCast(parts, vectorOf(bits), type.kind == 'i');
  }

  Value* once(const MicroKernel& kernel, Value* sum, Value* a, Value* b) {
    const auto passed = [&](Value* words, int operand) {
      Value* parts = partsOf(words, operand, 32 / parts_);
      return kernel.emission == Emission::OnWords ? ir_.CreateBitCast(parts, sum->getType())
                                                  : asParts(ir_, kernel.dot, parts);
    };
    a = passed(a, 0);
    b = passed(b, 1);
    if (kernel.emission == Emission::Products)
      return ir_.CreateAdd(sum, callIntrinsic(ir_, kernel.intrinsic, sum->getType(), {a, b}));
    return callIntrinsic(ir_, kernel.intrinsic, sum->getType(), {sum, a, b});
  }

  IrBuilder& ir_;
  const ExprNode& node_;
  int parts_;
};

}  // namespace

Value* callIntrinsic(IrBuilder& builder, std::string_view name, llvm::Type* result,
                     llvm::ArrayRef<Value*> operands) {
  llvm::SmallVector<llvm::Type*, 3> types;
  for (const Value* operand : operands) types.push_back(operand->getType());
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      "llvm." + std::string(name), llvm::FunctionType::get(result, types, false));
  return builder.CreateCall(callee, operands);
}

Value* asParts(IrBuilder& builder, ScalarOp dot, Value* words) {
  llvm::Type* part = dot == ScalarOp::DotBfloats  ? builder.getBFloatTy()
                     : dot == ScalarOp::DotHalves ? builder.getHalfTy()
                     : dot == ScalarOp::DotPairs  ? builder.getInt16Ty()
                                                  : builder.getInt8Ty();
  const unsigned bits = words->getType()->getScalarSizeInBits() * laneCountOf(words);
  return builder.CreateBitCast(
      words, llvm::FixedVectorType::get(part, bits / part->getScalarSizeInBits()));
}

Value* emitDot(IrBuilder& builder, const Target& target, const ExprNode& node, Value* sum, Value* a,
               Value* b) {
  DotEmitter emitter(builder, node);
  if (!sum->getType()->isVectorTy()) {
    // LLVM 19 crashes for Arm on a vector of one float16.
    if (isFloat(node.type)) return emitter.plainly(sum, a, b);
    const auto single = [&](Value* value) { return builder.CreateVectorSplat(1, value); };
    return builder.CreateExtractElement(emitter.plainly(single(sum), single(a), single(b)),
                                        uint64_t{0});
  }
  const MicroKernel* kernel = laneWiseKernel(target, node.op, node.args[0]->type, laneCountOf(sum));
  return kernel != nullptr ? emitter.with(*kernel, sum, a, b) : emitter.plainly(sum, a, b);
}

Value* emitUnsignedDots(IrBuilder& builder, const Target& target, const ExprNode& node, Value* sum,
                        const DotOperands& operands) {
  const int lanes = laneCountOf(sum);
  const MicroKernel* onSigned = laneWiseKernel(target, node.op, DType::Int32, lanes);
  const MicroKernel* inShorts = kernelOfWidth(target, Emission::InShorts, lanes);
  if (lanes == 1 || laneWiseKernel(target, node.op, DType::UInt32, lanes) != nullptr ||
      (onSigned == nullptr && inShorts == nullptr)) {
    for (const auto& [a, b] : operands) sum = emitDot(builder, target, node, sum, a, b);
    return sum;
  }
  // The other instructions take bytes below 128 alone. Larger ones go in halves.
  const int64_t largest = largestByteOf(builder, operands);
  if (largest > INT8_MAX) {
    const auto ofNibbles = [&](int shift, Value* start) {
      DotOperands halves = operands;
      for (auto& [a, b] : halves) a = builder.CreateAnd(builder.CreateLShr(a, shift), 0x0f0f0f0f);
      return emitUnsignedDots(builder, target, node, start, halves);
    };
    Value* high = builder.CreateShl(ofNibbles(4, llvm::Constant::getNullValue(sum->getType())), 4);
    return builder.CreateAdd(ofNibbles(0, sum), high);
  }
  if (onSigned != nullptr) {
    for (const auto& [a, b] : operands) sum = DotEmitter(builder, node).with(*onSigned, sum, a, b);
    return sum;
  }
  const MicroKernel& widening = *kernelOfWidth(target, Emission::Products, lanes);
  const size_t together = INT16_MAX / (2 * -INT8_MIN * std::max<int64_t>(largest, 1));
  for (std::span rest = operands; !rest.empty();) {
    const std::span some = rest.first(std::min(together, rest.size()));
    sum = builder.CreateAdd(sum, sumInShorts(builder, *inShorts, widening, some));
    rest = rest.subspan(some.size());
  }
  return sum;
}

}  // namespace hone
