// Products in the eight tile registers of AMX: up to 2x2 of sums, two of data and two of weights.
#pragma once

#include "compiler/codegen/llvm/mapped_term.h"
#include "compiler/codegen/llvm/value_emitter.h"

namespace hone {

/// A loop over up to 16 words that adds to up to 32 rows by 32 columns, all evenly spaced.
struct TileStep {
  const Stmt* loop = nullptr;
  const MicroKernel* kernel = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  MappedTerm::Place sums;
  Index sumsPerRow;
  MappedTerm::Place data;
  Index dataPerRow;
  std::vector<MappedTerm::Place> panels;  ///< The weights of each 16 columns.
  int64_t weightsPerWord = 0;
};

/// The step that `nest` is, or that is all it repeats.
std::optional<TileStep> tileStepOf(const Stmt& nest, const Target& target);

/// Emits the tile instructions of one function. Their configuration belongs to the thread, so the
/// function loads each that it needs, and releases the tiles before it returns.
class TileEmitter {
 public:
  /// Emits its second argument where the first holds.
  using Conditional = std::function<void(llvm::Value*, const std::function<void()>&)>;

  TileEmitter(ValueEmitter& values, IrBuilder& builder, Conditional onlyIf)
      : values_(values), ir_(builder), onlyIf_(std::move(onlyIf)) {}

  void loadSums(const TileStep& step);
  void multiply(const TileStep& step);
  void storeSums(const TileStep& step);
  void release();

 private:
  void configure(const TileStep& step);
  void move(std::string_view intrinsic, int64_t tile, const MappedTerm::Place& first,
            const Index& stride);
  void moveSums(std::string_view intrinsic, const TileStep& step);

  ValueEmitter& values_;
  IrBuilder& ir_;
  Conditional onlyIf_;
  llvm::AllocaInst* loaded_ = nullptr;  ///< Points to the configuration, or is null.
};

}  // namespace hone
