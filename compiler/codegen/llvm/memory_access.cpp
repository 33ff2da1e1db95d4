// The addresses, loads, masks and stores of ValueEmitter.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <bit>

#include "compiler/codegen/llvm/shuffles.h"
#include "compiler/codegen/llvm/value_emitter.h"

namespace hone {

using llvm::Value;
using Storage = Buffer::Storage;

namespace {

llvm::Align alignmentOf(const Buffer& buffer) { return llvm::Align(info(buffer.dtype).bytes); }

}  // namespace

Value* ValueEmitter::base(int buffer) {
  if (bases_[buffer] != nullptr) return bases_[buffer];
  const Buffer& storage = kernel_.buffers[buffer];
  IrBuilder entry(function_.getEntryBlock().getTerminator());
  if (storage.storage == Storage::Stack) {
    auto* slot =
        entry.CreateAlloca(llvm::ArrayType::get(llvmType(entry, storage.dtype), storage.elements));
    slot->setAlignment(llvm::Align(kCacheLineBytes));
    return bases_[buffer] = slot;
  }
  if (storage.storage == Storage::Shared || storage.storage == Storage::Private) {
    Value* scratch = function_.getArg(storage.storage == Storage::Shared ? 1 : 2);
    return bases_[buffer] = entry.CreateConstGEP1_64(entry.getInt8Ty(), scratch, storage.location);
  }
  Value* slot = entry.CreateConstGEP1_64(entry.getPtrTy(), function_.getArg(0), storage.location);
  return bases_[buffer] = entry.CreateLoad(entry.getPtrTy(), slot);
}

Value* ValueEmitter::address(int buffer, const Index& offset) {
  llvm::Type* element = llvmType(ir_, kernel_.buffers[buffer].dtype);
  Value* pointer = base(buffer);
  if (!offset.isConstant())
    pointer = ir_.CreateGEP(element, pointer, index(offset - offset.constant()));
  return offset.constant() == 0 ? pointer
                                : ir_.CreateConstGEP1_64(element, pointer, offset.constant());
}

Value* ValueEmitter::constantAddress(llvm::Constant* value) {
  llvm::Module& module = *function_.getParent();
  for (llvm::GlobalVariable& global : module.globals()) {
    if (global.getInitializer() == value) return &global;
  }
  const std::string name = "constant." + std::to_string(module.global_size());
  auto* global = llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(name, value->getType()));
  global->setInitializer(value);
  global->setConstant(true);
  global->setLinkage(llvm::GlobalValue::PrivateLinkage);
  return global;
}

/// The width of one access that covers `offset` for all lanes, if there is such an access.
std::optional<int64_t> ValueEmitter::contiguousLanes(const Index& offset) const {
  const std::optional<int64_t> stride = offset.stride(lane_.id);
  if (stride == 0) return 1;
  return stride == 1 ? std::optional(lane_.extent) : std::nullopt;
}

Index ValueEmitter::atLane(const Index& offset, int64_t lane) const {
  return offset.substitute({{lane_.id, lane}});
}

Value* ValueEmitter::readFrom(int buffer, Value* pointer, int64_t lanes) {
  const Buffer& from = kernel_.buffers[buffer];
  llvm::LoadInst* loaded =
      ir_.CreateAlignedLoad(typeOf(from.dtype, lanes), pointer, alignmentOf(from));
  if (isInvariant_[buffer]) {
    loaded->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(ir_.getContext(), {}));
  }
  return loaded;
}

Value* ValueEmitter::read(int buffer, const Index& offset) {
  const std::optional<int64_t> lanes = contiguousLanes(offset);
  if (!lanes) {
    if (Value* shuffled = readNearby(buffer, offset)) return shuffled;
    Value* gathered = llvm::PoisonValue::get(typeOf(kernel_.buffers[buffer].dtype, lane_.extent));
    for (int64_t lane = 0; lane < lane_.extent; ++lane) {
      gathered = ir_.CreateInsertElement(gathered, read(buffer, atLane(offset, lane)), lane);
    }
    return gathered;
  }
  const Index first = atLane(offset, 0);
  Value*& loaded = known_.loads[{buffer, *lanes, first, *lanes > 1 ? mask_ : nullptr}];
  if (loaded != nullptr) return loaded;
  if (mask_ != nullptr && *lanes > 1) {
    Value* zeros = llvm::Constant::getNullValue(typeOf(kernel_.buffers[buffer].dtype, *lanes));
    if (!fitsStack(buffer, offset)) return loaded = readMasked(buffer, first, mask_, zeros);
    return loaded =
               ir_.CreateSelect(mask_, readFrom(buffer, address(buffer, first), *lanes), zeros);
  }
  // Otherwise such a vector is put together from a load for each bit of its width.
  if (!std::has_single_bit(static_cast<uint64_t>(*lanes)) && hasMaskedLoads(buffer)) {
    llvm::Type* type = typeOf(kernel_.buffers[buffer].dtype, *lanes);
    return loaded = readMasked(buffer, first, maskOf({}), llvm::Constant::getNullValue(type));
  }
  return loaded = readFrom(buffer, address(buffer, first), *lanes);
}

/// Lanes that lie close together are shuffled out of two loads. Null if they do not.
Value* ValueEmitter::readNearby(int buffer, const Index& offset) {
  constexpr int64_t kWidestSpanPerLane = 4;
  const Index first = atLane(offset, 0);
  std::vector<int64_t> places;
  for (int64_t lane = 0; lane < lane_.extent; ++lane) {
    const Index distance = atLane(offset, lane) - first;
    if (!distance.isConstant()) return nullptr;
    places.push_back(distance.constant());
  }
  const auto [lowest, highest] = std::ranges::minmax(places);
  const int64_t span = highest - lowest + 1;
  if (span < 2 || span > kWidestSpanPerLane * lane_.extent || lane_.extent < 4) return nullptr;

  // One load starts at the lowest lane and one ends at the highest, so neither leaves the buffer.
  const auto width = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(span)));
  const auto loadFrom = [&](int64_t start) {
    Value*& loaded = known_.loads[{buffer, width, first + start, nullptr}];
    if (loaded == nullptr) loaded = readFrom(buffer, address(buffer, first + start), width);
    return loaded;
  };
  std::vector<int> mask;
  for (const int64_t place : places) {
    const int64_t distance = place - lowest;
    mask.push_back(static_cast<int>(distance < width ? distance : distance + 2 * width - span));
  }
  Value* low = loadFrom(lowest);
  return ir_.CreateShuffleVector(low, loadFrom(highest + 1 - width), mask);
}

/// A buffer on the stack is meant for registers, which only plain loads allow.
bool ValueEmitter::hasMaskedLoads(int buffer) const {
  const Buffer& from = kernel_.buffers[buffer];
  return target_.has("avx512f") && info(from.dtype).bytes == 4 && from.storage != Storage::Stack;
}

/// Which lanes satisfy `bounds`, whose indices must step evenly from lane to lane.
Value* ValueEmitter::maskOf(const Bounds& bounds) {
  const auto splat = [&](Value* number) { return ir_.CreateVectorSplat(lane_.extent, number); };
  Value* mask = splat(ir_.getTrue());
  for (const Bound& bound : bounds) {
    const int64_t stride = bound.index.stride(lane_.id).value();
    const int64_t reach = std::abs(stride) * lane_.extent + 1;
    // The mask of a static edge mostly folds. That of a run's is computed, and so should be narrow.
    const bool isNarrow = bound.index.usesExtent() && reach <= INT32_MAX;
    llvm::IntegerType* type = ir_.getIntNTy(isNarrow ? 32 : 64);
    std::vector<llvm::Constant*> lanes;
    for (int64_t lane = 0; lane < lane_.extent; ++lane)
      lanes.push_back(llvm::ConstantInt::getSigned(type, lane * stride));
    Value* steps = llvm::ConstantVector::get(lanes);
    if (!isNarrow) {
      Value* indices = ir_.CreateAdd(splat(index(atLane(bound.index, 0) - bound.begin)), steps);
      mask = ir_.CreateAnd(
          mask, ir_.CreateICmpULT(indices, splat(ir_.getInt64(bound.end - bound.begin))));
      continue;
    }
    // Measured from the first lane and cut to the reach of the others, an edge fits few bits.
    const auto isBelow = [&](int64_t edge) {
      Value* distance = index(Index(edge) - atLane(bound.index, 0));
      distance = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, distance, ir_.getInt64(-reach));
      distance = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, distance, ir_.getInt64(reach));
      return ir_.CreateICmpSLT(steps, splat(ir_.CreateTrunc(distance, type)));
    };
    if (bound.begin > bound.index.range().lowest)
      mask = ir_.CreateAnd(mask, ir_.CreateNot(isBelow(bound.begin)));
    mask = ir_.CreateAnd(mask, isBelow(bound.end));
  }
  return mask;
}

Value* ValueEmitter::readMasked(int buffer, const Index& first, Value* mask, Value* fill) {
  const auto width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lane_.extent)));
  Value* wideMask = ir_.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()),
                                            llvm::createSequentialMask(0, width, 0));
  Value* wideFill = ir_.CreateShuffleVector(fill, fill, llvm::createSequentialMask(0, width, 0));
  Value* loaded = ir_.CreateMaskedLoad(wideFill->getType(), address(buffer, first),
                                       alignmentOf(kernel_.buffers[buffer]), wideMask, wideFill);
  return lanesOf(ir_, loaded, 0, lane_.extent);
}

Value* ValueEmitter::lanesBelow(const Index& limit) {
  Value*& mask = known_.masks[{lane_.extent, limit}];
  if (mask != nullptr) return mask;
  Value* steps = ir_.CreateStepVector(typeOf(DType::Int32, lane_.extent));
  return mask = ir_.CreateICmpSLT(steps, widen(ir_.CreateTrunc(index(limit), ir_.getInt32Ty())));
}

/// Whether all lanes lie in a buffer that plain loads and stores let LLVM keep in registers.
bool ValueEmitter::fitsStack(int buffer, const Index& offset) const {
  const Buffer& storage = kernel_.buffers[buffer];
  return storage.storage == Storage::Stack && offset.range().lowest >= 0 &&
         offset.range().highest < storage.elements;
}

void ValueEmitter::writeMasked(int buffer, const Index& offset, Value* vector) {
  Value* pointer = address(buffer, atLane(offset, 0));
  const llvm::Align alignment = alignmentOf(kernel_.buffers[buffer]);
  if (fitsStack(buffer, offset)) {
    Value* before = readFrom(buffer, pointer, lane_.extent);
    ir_.CreateAlignedStore(ir_.CreateSelect(mask_, vector, before), pointer, alignment);
  } else {
    ir_.CreateMaskedStore(vector, pointer, alignment, mask_);
  }
}

void ValueEmitter::store(const Stmt& stmt, Var lane, const std::optional<Index>& limit) {
  lane_ = lane;
  if (limit) mask_ = lanesBelow(*limit);
  const Buffer& to = kernel_.buffers[stmt.buffer];
  const std::optional<int64_t> lanes = contiguousLanes(stmt.offset);
  const bool accumulatesDot =
      stmt.combine == ScalarOp::Add && isDot(stmt.value->op) && lanes == lane.extent;
  Value* result =
      accumulatesDot ? dot(*stmt.value, read(stmt.buffer, stmt.offset)) : widen(value(stmt.value));
  known_.exprs.clear();
  if (stmt.combine && !accumulatesDot) {
    if (lanes == 1 && lane.extent > 1) result = reduceLanes(*stmt.combine, to.dtype, result);
    result = emitScalarOp(ir_, *stmt.combine, to.dtype, to.dtype,
                          {read(stmt.buffer, stmt.offset), result});
  }
  if (limit) writeMasked(stmt.buffer, stmt.offset, result);
  mask_ = nullptr;
  for (int64_t part = 0; !limit && part < (lanes ? 1 : lane.extent); ++part) {
    Value* stored = lanes ? result : ir_.CreateExtractElement(result, part);
    ir_.CreateAlignedStore(stored, address(stmt.buffer, atLane(stmt.offset, part)),
                           alignmentOf(to));
  }
  forgetLoadsOf(stmt.buffer);
  lane_ = {-1, 1};
}

void ValueEmitter::storeTransposed(std::span<const Stmt> loops) {
  constexpr int kMostInterleavedRows = 4;
  Vectors rows;
  for (const Stmt& loop : loops) {
    lane_ = loop.var;
    rows.push_back(widen(value(loop.body.at(0).value)));
    known_.exprs.clear();
  }
  const Stmt& first = loops[0].body[0];
  const bool isDense =
      count(rows) <= kMostInterleavedRows && first.offset.stride(lane_.id) == count(rows);
  const Vectors columns = isDense ? Vectors{interleaved(ir_, rows)} : transposed(ir_, rows);
  for (int lane = 0; lane < count(columns); ++lane) {
    ir_.CreateAlignedStore(columns[lane], address(first.buffer, atLane(first.offset, lane)),
                           alignmentOf(kernel_.buffers[first.buffer]));
  }
  forgetLoadsOf(first.buffer);
  lane_ = {-1, 1};
}

void ValueEmitter::addTo(int buffer, const Index& first, Value* vector) {
  const Buffer& to = kernel_.buffers[buffer];
  Value* pointer = address(buffer, first);
  Value* before = ir_.CreateAlignedLoad(vector->getType(), pointer, alignmentOf(to));
  ir_.CreateAlignedStore(emitScalarOp(ir_, ScalarOp::Add, to.dtype, to.dtype, {before, vector}),
                         pointer, alignmentOf(to));
  forgetLoadsOf(buffer);
}

void ValueEmitter::forgetLoadsOf(int buffer) {
  std::erase_if(known_.loads,
                [&](const auto& entry) { return std::get<0>(entry.first) == buffer; });
}

}  // namespace hone
