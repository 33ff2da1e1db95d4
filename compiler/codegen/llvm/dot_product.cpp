#include "compiler/codegen/llvm/dot_product.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/KnownBits.h>

#include <span>

namespace hone {
namespace {

using llvm::Value;

struct Instruction {
  const char* intrinsic;
  std::string_view feature;
  ScalarOp op;
  DType first;
  int lanes;
};

/// Widest first. LLVM fuses a pmaddwd with its sum where the target has VNNI.
constexpr auto kInstructions = std::to_array<Instruction>({
    {"x86.avx512.pmaddw.d.512", "avx512bw", ScalarOp::DotPairs, DType::Int32, 16},
    {"x86.avx2.pmadd.wd", "avx2", ScalarOp::DotPairs, DType::Int32, 8},
    {"x86.sse2.pmadd.wd", "sse2", ScalarOp::DotPairs, DType::Int32, 4},
    {"x86.avx512.vpdpbusd.512", "avx512vnni", ScalarOp::DotQuads, DType::UInt32, 16},
    {"x86.avx512.vpdpbusd.256", "avxvnni", ScalarOp::DotQuads, DType::UInt32, 8},
    {"x86.avx512bf16.dpbf16ps.512", kBfloatFeature, ScalarOp::DotBfloats, DType::Int32, 16},
    {"aarch64.neon.sdot.v4i32.v16i8", "dotprod", ScalarOp::DotQuads, DType::Int32, 4},
});

/// Where there is no instruction for quads: one that gives the int16 sums of pairs of bytes, and
/// one that adds pairs of those.
struct PairInstructions {
  const char* ofBytes;
  const char* ofShorts;
  std::string_view feature;
  int lanes;
};

constexpr auto kPairInstructions = std::to_array<PairInstructions>({
    {"x86.avx512.pmaddubs.w.512", "x86.avx512.pmaddw.d.512", "avx512bw", 16},
    {"x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd", "avx2", 8},
    {"x86.ssse3.pmadd.ub.sw.128", "x86.sse2.pmadd.wd", "ssse3", 4},
});

Value* callIntrinsic(IrBuilder& builder, const char* name, llvm::Type* result,
                     llvm::ArrayRef<Value*> operands) {
  llvm::SmallVector<llvm::Type*, 3> types;
  for (const Value* operand : operands) types.push_back(operand->getType());
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      std::string("llvm.") + name, llvm::FunctionType::get(result, types, false));
  return builder.CreateCall(callee, operands);
}

/// For sums of pairs that together fit an int16, so that they are widened only once.
Value* sumInShorts(IrBuilder& builder, const PairInstructions& pairs,
                   std::span<const DotOperands::value_type> operands) {
  auto* bytes = llvm::FixedVectorType::get(builder.getInt8Ty(), 4 * pairs.lanes);
  auto* shorts = llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * pairs.lanes);
  Value* sum = llvm::Constant::getNullValue(shorts);
  for (const auto& [a, b] : operands) {
    sum = builder.CreateAdd(
        sum, callIntrinsic(builder, pairs.ofBytes, shorts,
                           {builder.CreateBitCast(a, bytes), builder.CreateBitCast(b, bytes)}));
  }
  return callIntrinsic(builder, pairs.ofShorts, operands[0].first->getType(),
                       {sum, llvm::ConstantInt::get(shorts, 1)});
}

/// The narrowest one that covers `lanes`, or else the widest.
const Instruction* findInstruction(const Target& target, ScalarOp op, DType first, int lanes) {
  const Instruction* found = nullptr;
  for (const Instruction& one : kInstructions) {
    const bool suits = one.op == op && one.first == first && target.has(one.feature);
    if (suits && (found == nullptr || one.lanes >= lanes)) found = &one;
  }
  return found;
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
      : ir_(builder), node_(node), parts_(node.op == ScalarOp::DotQuads ? 4 : 2) {}

  Value* plainly(Value* sum, Value* a, Value* b) {
    if (node_.op == ScalarOp::DotBfloats) return plainlyOnBfloats(sum, a, b);
    Value* products = ir_.CreateMul(partsOf(a, 0, 32), partsOf(b, 1, 32));
    for (int part = 0; part < parts_; ++part) {
      const auto mask = llvm::createStrideMask(part, parts_, lanesOf(sum));
      sum = ir_.CreateAdd(sum, ir_.CreateShuffleVector(products, mask));
    }
    return sum;
  }

  Value* with(const Instruction& instruction, Value* sum, Value* a, Value* b) {
    const int lanes = lanesOf(sum);
    llvm::SmallVector<Value*> pieces;
    for (int first = 0; first < lanes; first += instruction.lanes) {
      const int taken = std::min(instruction.lanes, lanes - first);
      const auto piece = [&](Value* whole) {
        // Spare lanes repeat the first, since an undefined one could spoil the whole result.
        llvm::SmallVector<int> mask(instruction.lanes, first);
        for (int lane = 0; lane < taken; ++lane) mask[lane] += lane;
        return ir_.CreateShuffleVector(whole, mask);
      };
      pieces.push_back(once(instruction, piece(sum), piece(a), piece(b)));
    }
    Value* all = pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(ir_, pieces);
    return ir_.CreateShuffleVector(all, llvm::createSequentialMask(0, lanes, 0));
  }

 private:
  static int lanesOf(const Value* vector) {
    return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  }

  Value* plainlyOnBfloats(Value* sum, Value* a, Value* b) {
    const auto product = [&](Value* x, Value* y) {
      return ir_.CreateFMul(ir_.CreateBitCast(x, sum->getType()),
                            ir_.CreateBitCast(y, sum->getType()));
    };
    constexpr uint32_t kHighHalf = 0xffff0000;
    Value* ofLows = ir_.CreateFAdd(sum, product(ir_.CreateShl(a, 16), ir_.CreateShl(b, 16)));
    return ir_.CreateFAdd(ofLows,
                          product(ir_.CreateAnd(a, kHighHalf), ir_.CreateAnd(b, kHighHalf)));
  }

  /// The parts of the words of `operand`, each extended to `bits`.
  Value* partsOf(Value* words, int operand, int bits) {
    const DTypeInfo& type = info(node_.args[operand]->type);
    const auto vectorOf = [&](int width) {
      return llvm::FixedVectorType::get(ir_.getIntNTy(width), lanesOf(words) * parts_);
    };
    Value* parts = ir_.CreateBitCast(words, vectorOf(8 * type.bytes / parts_));
    return ir_.CreateIntCast(parts, vectorOf(bits), type.kind == 'i');
  }

  Value* once(const Instruction& instruction, Value* sum, Value* a, Value* b) {
    if (node_.op == ScalarOp::DotBfloats) {
      auto* halves = llvm::FixedVectorType::get(ir_.getBFloatTy(), parts_ * instruction.lanes);
      a = ir_.CreateBitCast(a, halves);
      b = ir_.CreateBitCast(b, halves);
    } else if (!llvm::StringRef(instruction.intrinsic).contains("vpdpbusd")) {
      a = partsOf(a, 0, 32 / parts_);
      b = partsOf(b, 1, 32 / parts_);
    }
    const bool accumulates = node_.op != ScalarOp::DotPairs;
    llvm::SmallVector<Value*, 3> operands{a, b};
    if (accumulates) operands.insert(operands.begin(), sum);
    Value* result = callIntrinsic(ir_, instruction.intrinsic, sum->getType(), operands);
    return accumulates ? result : ir_.CreateAdd(sum, result);
  }

  IrBuilder& ir_;
  const ExprNode& node_;
  int parts_;
};

}  // namespace

Value* emitDot(IrBuilder& builder, const Target& target, const ExprNode& node, Value* sum, Value* a,
               Value* b) {
  DotEmitter emitter(builder, node);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(sum->getType());
  if (vector == nullptr) {
    const auto single = [&](Value* value) { return builder.CreateVectorSplat(1, value); };
    return builder.CreateExtractElement(emitter.plainly(single(sum), single(a), single(b)),
                                        uint64_t{0});
  }
  const Instruction* instruction = findInstruction(target, node.op, node.args[0]->type,
                                                   static_cast<int>(vector->getNumElements()));
  return instruction != nullptr ? emitter.with(*instruction, sum, a, b)
                                : emitter.plainly(sum, a, b);
}

Value* emitUnsignedDots(IrBuilder& builder, const Target& target, const ExprNode& node, Value* sum,
                        const DotOperands& operands) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(sum->getType());
  const int lanes = vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
  const Instruction* onSigned = findInstruction(target, node.op, DType::Int32, lanes);
  const auto* pairs = std::ranges::find_if(kPairInstructions, [&](const PairInstructions& one) {
    return one.lanes == lanes && target.has(one.feature);
  });
  if (lanes == 1 || findInstruction(target, node.op, DType::UInt32, lanes) != nullptr ||
      (onSigned == nullptr && pairs == kPairInstructions.end())) {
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
  const size_t together = INT16_MAX / (2 * -INT8_MIN * std::max<int64_t>(largest, 1));
  for (std::span rest = operands; !rest.empty();) {
    const std::span some = rest.first(std::min(together, rest.size()));
    sum = builder.CreateAdd(sum, sumInShorts(builder, *pairs, some));
    rest = rest.subspan(some.size());
  }
  return sum;
}

}  // namespace hone
