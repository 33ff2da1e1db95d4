#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/loops/expr.h"

namespace hone {

/// Peeled is serial, cut into ranges so that the guards inside become decided.
enum class LoopKind : uint8_t { Serial, Peeled, Parallel, Unrolled, Vector };

/// A statement of the loop IR. Its loads have one index, the offset into a kernel's buffer.
struct Stmt {
  enum class Kind : uint8_t {
    For,       ///< `body` for each `var`. A Vector loop holds exactly one Store.
    Let,       ///< `body` with `var` bound to `offset`, clamped to its range.
    If,        ///< `body` where `bounds` hold.
    Store,     ///< `buffer[offset] = value`, or combined with what is there.
    Prefetch,  ///< A hint that `buffer[offset]`, which may be out of range, is needed soon.
  };

  Kind kind = Kind::Store;
  LoopKind loop = LoopKind::Serial;
  Var var;
  Bounds bounds;
  std::vector<Stmt> body;
  int buffer = -1;
  Index offset;
  Expr value;
  std::optional<ScalarOp> combine;
  /// The loop ends here, which is at most the extent of its variable. An Unrolled loop has none,
  /// and that of a Vector loop is at least 1.
  std::optional<Index> limit;
  bool isWithinRange = false;  ///< A Let needs no clamping.
};

using Block = std::vector<Stmt>;

struct Buffer {
  enum class Storage : uint8_t {
    Input,  ///< `location` is the argument's position, as for Constant and Output.
    Constant,
    Output,
    Shared,   ///< `location` is a byte offset into the scratch that all threads see.
    Private,  ///< `location` is a byte offset into the thread's own scratch.
    Stack,    ///< Small enough for registers or the stack.
  };

  std::string name;
  DType dtype = DType::Float32;
  int64_t elements = 0;
  Storage storage = Storage::Stack;
  int64_t location = 0;
};

/// A lowered function. Phases run in order, and the jobs of one phase in any order on any thread.
/// A block holds either Parallel loops alone or none, and then is one job.
struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<int> arguments;  ///< The stage behind each argument; the output is last.
  std::vector<Block> phases;
  int64_t sharedBytes = 0;
  int64_t privateBytes = 0;
  /// The values of its extent variables. If it has any, they follow its output as one argument.
  Dims extents;
};

bool isParallel(const Block& block);
/// The most that any run has.
int64_t jobCount(const Block& block);
Dim jobsOf(const Kernel& kernel, const Block& block);

/// The number of stores and prefetches once every Unrolled loop is expanded.
int64_t unrolledSize(const Block& block);

/// Those that its tiles are mapped to.
std::vector<const MicroKernel*> microKernelsOf(const Kernel& kernel);

/// Whether a mask on its loads and on itself can leave out some lanes of a store.
bool canMask(const Stmt& store, int lane);

/// Expands the Unrolled loops and drops the conditions that this decides.
Block unroll(const Block& block);

/// Whether the output may take the memory of an argument. So it is if each element of that is read
/// only by the one store that replaces it, as is the residual of a layer.
bool canOverwrite(const Kernel& kernel, int argument);

std::string print(const Kernel& kernel, ModelScalars scalars = ModelScalars::Shown);

}  // namespace hone
