#include "compiler/schedule/far_edges.h"

#include <set>

namespace hone {
namespace {

/// An index as the terms that stay fixed within an iteration, and the most that the others add.
struct Reach {
  Index fixed;
  int64_t beyond = 0;
  bool variesInTile = false;
};

class FarEdge {
 public:
  FarEdge(const Block& body, Var var) : var_(var) {
    findVars(body);
    findBounds(body);
  }

  /// The conditions under which an iteration passes all those tests, and fails some.
  std::optional<std::pair<Bound, Bound>> sides() const {
    if (!fixed_) return std::nullopt;
    const Interval range = fixed_->range();
    if (end_ <= range.lowest || end_ > range.highest) return std::nullopt;
    return std::pair(Bound{*fixed_, -kNoEdge, end_}, Bound{*fixed_, end_, kNoEdge});
  }

  Block withoutTests(const Block& block) const {
    Block result;
    for (Stmt stmt : block) {
      stmt.body = withoutTests(stmt.body);
      if (stmt.value) stmt.value = withoutTests(stmt.value);
      std::erase_if(stmt.bounds, [&](const Bound& bound) { return contains(tests_, bound); });
      if (stmt.kind == Stmt::Kind::If && stmt.bounds.empty()) {
        std::ranges::move(stmt.body, std::back_inserter(result));
      } else {
        result.push_back(std::move(stmt));
      }
    }
    return result;
  }

 private:
  void findVars(const Block& block) {
    for (const Stmt& stmt : block) {
      if (stmt.kind == Stmt::Kind::For || stmt.kind == Stmt::Kind::Let) inner_.insert(stmt.var.id);
      if (stmt.loop == LoopKind::Unrolled || stmt.loop == LoopKind::Vector)
        inTile_.insert(stmt.var.id);
      findVars(stmt.body);
    }
  }

  void findBounds(const Block& block) {
    for (const Stmt& stmt : block) {
      for (const Bound& bound : stmt.bounds) consider(bound);
      findBounds(stmt.body);
      if (!stmt.value) continue;
      forEachNode(stmt.value, [&](const ExprNode& node) {
        for (const Bound& bound : node.bounds) consider(bound);
      });
    }
  }

  Reach reachOf(const Index& index) const {
    Reach reach{{}, index.constant()};
    for (const Index::Term& term : index.terms()) {
      const auto isUsed = [&](int id) { return term.uses(id); };
      if (std::ranges::none_of(inner_, isUsed)) {
        reach.fixed = reach.fixed + Index(term);
        continue;
      }
      reach.beyond += term.range().highest;
      reach.variesInTile = reach.variesInTile || std::ranges::any_of(inTile_, isUsed);
    }
    return reach;
  }

  void consider(const Bound& bound) {
    if (!bound.index.usesExtent() || bound.index.isIndirect() || !bound.index.uses(var_.id) ||
        bound.begin > bound.index.range().lowest)
      return;
    const Reach reach = reachOf(bound.index);
    // Any other test costs one branch for a whole tile, and is left alone.
    if (!reach.variesInTile || (fixed_ && *fixed_ != reach.fixed)) return;
    fixed_ = reach.fixed;
    end_ = std::min(end_, bound.end - reach.beyond);
    if (!contains(tests_, bound)) tests_.push_back(bound);
  }

  Expr withoutTests(const Expr& expr) const {
    return assuming(expr, [&](const Bound& bound) { return contains(tests_, bound); });
  }

  Var var_;
  std::set<int> inner_;   ///< The variables that the body binds,
  std::set<int> inTile_;  ///< and those of its unrolled and vector loops.
  Bounds tests_;
  std::optional<Index> fixed_;  ///< What all the tests have in common.
  int64_t end_ = INT64_MAX;     ///< Below this, all pass.
};

bool hasOpenLoop(const Block& block) {
  return std::ranges::any_of(block,
                             [](const Stmt& stmt) { return stmt.limit || hasOpenLoop(stmt.body); });
}

}  // namespace

Block skipFarEdgeTests(Block body, Var var) {
  // Around a whole row of tiles, a test costs too little to repay a copy of them and all their
  // tails.
  if (hasOpenLoop(body)) return body;
  const FarEdge edge(body, var);
  const auto sides = edge.sides();
  if (!sides) return body;
  Block both;
  both.push_back(
      {.kind = Stmt::Kind::If, .bounds = {sides->first}, .body = edge.withoutTests(body)});
  both.push_back({.kind = Stmt::Kind::If, .bounds = {sides->second}, .body = std::move(body)});
  return both;
}

}  // namespace hone
