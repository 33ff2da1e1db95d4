#include "compiler/schedule/loop_builder.h"

#include <set>

#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int64_t kWidestVector = 64;
constexpr size_t kMostCuts = 8;

/// Takes off the statements of `body` the conditions that all have, and that do not depend on
/// `var`.
Bounds takeInvariantBounds(Block& body, Var var) {
  Bounds invariant = body[0].bounds;
  std::erase_if(invariant, [&](const Bound& bound) {
    return bound.index.uses(var.id) || std::ranges::any_of(body, [&](const Stmt& stmt) {
             return !contains(stmt.bounds, bound);
           });
  });
  if (invariant.empty()) return invariant;
  Block rest;
  for (Stmt& condition : body) {
    std::erase_if(condition.bounds, [&](const Bound& bound) { return contains(invariant, bound); });
    if (condition.bounds.empty()) {
      append(rest, std::move(condition.body));
    } else {
      rest.push_back(std::move(condition));
    }
  }
  body = std::move(rest);
  return invariant;
}

/// Wraps `body` in a loop, and moves the conditions that do not depend on it outside.
Stmt makeLoop(LoopKind kind, Var var, Block body) {
  Bounds invariant = kind == LoopKind::Parallel ? Bounds() : takeInvariantBounds(body, var);
  Stmt loop{.kind = Stmt::Kind::For, .loop = kind, .var = var, .body = std::move(body)};
  if (invariant.empty()) return loop;
  Stmt condition{.kind = Stmt::Kind::If, .bounds = std::move(invariant)};
  condition.body.push_back(std::move(loop));
  return condition;
}

/// Adds the iterations of `var` at which `bound` changes between failing, undecided and holding.
void addCuts(Bound bound, Var var, std::set<int64_t>& cuts) {
  const int64_t stride = bound.index.stride(var.id).value_or(0);
  if (stride == 0) return;
  if (stride < 0) bound = {bound.index * -1, 1 - bound.end, 1 - bound.begin};
  const Interval rest = bound.index.substitute({{var.id, 0}}).range();
  for (const int64_t threshold : {bound.begin, bound.end}) {
    for (const int64_t offset : {rest.lowest, rest.highest}) {
      const int64_t cut = ceilDiv(threshold - offset, std::abs(stride));
      if (cut > 0 && cut < var.extent) cuts.insert(cut);
    }
  }
}

void findCuts(const Block& block, Var var, std::set<int64_t>& cuts) {
  for (const Stmt& stmt : block) {
    for (const Bound& bound : stmt.bounds) addCuts(bound, var, cuts);
    findCuts(stmt.body, var, cuts);
    if (!stmt.value) continue;
    forEachNode(stmt.value, [&](const ExprNode& node) {
      for (const Bound& bound : node.bounds) addCuts(bound, var, cuts);
    });
  }
}

}  // namespace

void append(Block& block, Block more) {
  block.insert(block.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

Block LoopBuilder::build(const Loop& loop, Range& range, const std::function<Block()>& body) {
  const Range whole = range;
  require(loop.kind != LoopKind::Vector || whole.extent <= kWidestVector,
          "a vector of {} lanes exceeds the limit of {}", whole.extent, kWidestVector);
  const LoopKind kind = loop.kind == LoopKind::Peeled ? LoopKind::Serial : loop.kind;
  const auto pieces = [&](int64_t first, int64_t number, int64_t extent) -> Block {
    if (number == 0 || extent == 0) return {};
    // A parallel loop stays even with one iteration: it marks its body as a job.
    const bool loops = number > 1 || kind == LoopKind::Parallel;
    const Var var{loops ? nextVar_++ : 0, number};
    range = {whole.base + (Index(var) + first) * loop.step, extent};
    Block inner = body();
    if (!loops || inner.empty()) return inner;
    Block wrapped;
    wrapped.push_back(makeLoop(kind, var, std::move(inner)));
    return wrapped;
  };

  const Var var{nextVar_, whole.extent / loop.step};
  Block block = pieces(0, var.extent, loop.step);
  std::set<int64_t> cuts;
  if (loop.kind == LoopKind::Peeled && var.extent > 1) findCuts(block, var, cuts);
  if (!cuts.empty() && cuts.size() <= kMostCuts) {
    block.clear();
    cuts.insert(var.extent);
    int64_t first = 0;
    for (const int64_t cut : cuts) {
      append(block, pieces(first, cut - first, loop.step));
      first = cut;
    }
  }
  append(block, pieces(var.extent, 1, whole.extent % loop.step));
  range = whole;
  return block;
}

}  // namespace hone
