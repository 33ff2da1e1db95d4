#include "compiler/loops/kernel.h"

#include <array>

namespace hone {
namespace {

void unrollInto(const Block& block, Bindings& bindings, Block& out) {
  for (const Stmt& stmt : block) {
    if (stmt.kind == Stmt::Kind::For && stmt.loop == LoopKind::Unrolled) {
      for (int64_t i = 0; i < stmt.var.extent; ++i) {
        bindings.emplace_back(stmt.var.id, i);
        unrollInto(stmt.body, bindings, out);
        bindings.pop_back();
      }
      continue;
    }
    const auto bounds = simplify(stmt.bounds, bindings);
    if (!bounds) continue;
    if (stmt.kind == Stmt::Kind::If && bounds->empty()) {
      unrollInto(stmt.body, bindings, out);
      continue;
    }
    Stmt copy{.kind = stmt.kind,
              .loop = stmt.loop,
              .var = stmt.var,
              .bounds = *bounds,
              .buffer = stmt.buffer,
              .offset = stmt.offset.substitute(bindings),
              .value = stmt.value ? rewrite(stmt.value, bindings) : nullptr,
              .combine = stmt.combine,
              .isWithinRange = stmt.isWithinRange};
    if (stmt.limit) copy.limit = stmt.limit->substitute(bindings);
    unrollInto(stmt.body, bindings, copy.body);
    out.push_back(std::move(copy));
  }
}

bool isReadInPlace(const Block& block, int input, int output) {
  return std::ranges::all_of(block, [&](const Stmt& stmt) {
    if (stmt.kind != Stmt::Kind::Store) return isReadInPlace(stmt.body, input, output);
    const auto isInPlace = [&](const ExprNode* read) {
      if (read->tensor != input) return read->tensor != output;
      return stmt.buffer == output && read->indices[0] == stmt.offset;
    };
    return !(stmt.buffer == output && stmt.combine) &&
           std::ranges::all_of(loadsOf(stmt.value), isInPlace);
  });
}

void addMicroKernels(const Block& block, std::vector<const MicroKernel*>& found) {
  for (const Stmt& stmt : block) {
    addMicroKernels(stmt.body, found);
    const MicroKernel* own = stmt.value ? stmt.value->microKernel : nullptr;
    if (own != nullptr && !contains(found, own)) found.push_back(own);
  }
}

void printBlock(const Kernel& kernel, const Block& block, int depth, ModelScalars scalars,
                std::string& text) {
  constexpr std::array kLoopWords{"for", "for", "parallel", "unrolled", "vector"};
  const auto nameOfBuffer = [&](int id) { return kernel.buffers[id].name; };
  for (const Stmt& stmt : block) {
    text.append(2 * static_cast<size_t>(depth), ' ');
    if (stmt.kind == Stmt::Kind::For) {
      text += fmt::format("{} {} < {}:\n", kLoopWords.at(static_cast<size_t>(stmt.loop)),
                          printVar(stmt.var.id), print(stmt.limit.value_or(stmt.var.extent)));
    } else if (stmt.kind == Stmt::Kind::Let) {
      text += fmt::format("let {} = clamp({}, {}):\n", printVar(stmt.var.id), print(stmt.offset),
                          stmt.var.extent);
    } else if (stmt.kind == Stmt::Kind::If) {
      text += fmt::format("if {}:\n", print(stmt.bounds));
    } else if (stmt.kind == Stmt::Kind::Prefetch) {
      text += fmt::format("prefetch {}[{}]\n", nameOfBuffer(stmt.buffer), print(stmt.offset));
    } else {
      text += fmt::format("{}[{}] {}= {}\n", nameOfBuffer(stmt.buffer), print(stmt.offset),
                          stmt.combine ? nameOf(*stmt.combine) : "",
                          print(stmt.value, nameOfBuffer, scalars));
    }
    printBlock(kernel, stmt.body, depth + 1, scalars, text);
  }
}

}  // namespace

bool isParallel(const Block& block) {
  return !block.empty() && block[0].kind == Stmt::Kind::For && block[0].loop == LoopKind::Parallel;
}

int64_t jobCount(const Block& block) {
  if (!isParallel(block)) return 1;
  int64_t jobs = 0;
  for (const Stmt& loop : block) jobs += loop.var.extent * jobCount(loop.body);
  return jobs;
}

Dim jobsOf(const Kernel& kernel, const Block& block) {
  if (!isParallel(block)) return 1;
  Dim jobs;
  for (const Stmt& loop : block) {
    // The limit of a parallel loop is one extent variable.
    const Dim trips = loop.limit ? kernel.extents[loop.limit->terms().at(0).id - kFirstExtentVar]
                                 : Dim(loop.var.extent);
    jobs = jobs + trips * jobsOf(kernel, loop.body);
  }
  return jobs;
}

int64_t unrolledSize(const Block& block) {
  constexpr int64_t kSaturation = int64_t{1} << 30;
  int64_t size = 0;
  for (const Stmt& stmt : block) {
    const bool unrolled = stmt.kind == Stmt::Kind::For && stmt.loop == LoopKind::Unrolled;
    size += stmt.buffer >= 0 ? 1 : unrolledSize(stmt.body) * (unrolled ? stmt.var.extent : 1);
    size = std::min(size, kSaturation);
  }
  return size;
}

std::vector<const MicroKernel*> microKernelsOf(const Kernel& kernel) {
  std::vector<const MicroKernel*> found;
  for (const Block& phase : kernel.phases) addMicroKernels(phase, found);
  return found;
}

bool canMask(const Stmt& store, int lane) {
  bool can = store.offset.stride(lane) == 1;
  forEachNode(store.value, [&](const ExprNode& node) {
    if (node.kind == ExprKind::Load)
      can = can && (node.indices[0].stride(lane) == 0 || node.indices[0].stride(lane) == 1);
    if (node.kind == ExprKind::Lookup || node.kind == ExprKind::Pack)
      can = can && !usesVar(node.args[0], lane);
    for (const Bound& bound : node.bounds) can = can && !bound.index.uses(lane);
  });
  return can;
}

Block unroll(const Block& block) {
  Bindings bindings;
  Block out;
  unrollInto(block, bindings, out);
  return out;
}

bool canOverwrite(const Kernel& kernel, int argument) {
  const auto output = static_cast<int>(
      std::ranges::find(kernel.buffers, Buffer::Storage::Output, &Buffer::storage) -
      kernel.buffers.begin());
  const Buffer& input = kernel.buffers[argument];
  return input.storage == Buffer::Storage::Input && input.dtype == kernel.buffers[output].dtype &&
         std::ranges::all_of(kernel.phases, [&](const Block& phase) {
           return isReadInPlace(phase, argument, output);
         });
}

std::string print(const Kernel& kernel, ModelScalars scalars) {
  constexpr std::array kStorageWords{"input", "constant", "output", "shared", "private", "stack"};
  std::string text;
  for (const Buffer& buffer : kernel.buffers) {
    text += fmt::format("{} {}: {}[{}]\n", kStorageWords.at(static_cast<size_t>(buffer.storage)),
                        buffer.name, info(buffer.dtype).name, buffer.elements);
  }
  for (int i = 0; i < count(kernel.extents); ++i)
    text += fmt::format("extent {}: {}\n", printVar(kFirstExtentVar + i), print(kernel.extents[i]));
  for (const Block& phase : kernel.phases) {
    text += "phase:\n";
    printBlock(kernel, phase, 1, scalars, text);
  }
  return text;
}

}  // namespace hone
