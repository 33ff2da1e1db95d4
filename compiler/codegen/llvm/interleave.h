#pragma once

namespace llvm {
class BasicBlock;
class Instruction;
}  // namespace llvm

namespace hone {

/// Orders the instructions that follow `last` in `block` (all of them, if it is null) by their
/// depth in the data flow, with the stores at the end. No load among them may depend on one of the
/// stores.
///
/// A core looks ahead over only a few evaluations of a function such as exp, too few to hide the
/// latency of its chain. Side by side, they fill each other's gaps.
void interleaveAfter(llvm::BasicBlock& block, llvm::Instruction* last);

}  // namespace hone
