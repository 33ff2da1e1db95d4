#include "compiler/schedule/edge_tests.h"

#include <bit>
#include <map>
#include <set>

namespace hone {
namespace {

/// An index as the terms that stay fixed within an iteration, and what the others add.
struct Reach {
  Index fixed;
  Interval rest;
  bool variesInTile = false;
};

class EdgeTests {
 public:
  EdgeTests(const Block& body, Var var) : var_(var) {
    findVars(body);
    findBounds(body);
  }

  /// 0 in the iterations that pass all those tests, and negative in the others. Nothing unless
  /// there can be both kinds.
  std::optional<Index> failures() const {
    Index sum;
    for (const auto& [fixed, least] : leastOf_) {
      const Index slack = fixed - least;
      const auto [lowest, highest] = slack.range();
      if (highest < 0) return std::nullopt;
      sum = sum + slack / static_cast<int64_t>(
                              std::bit_ceil(static_cast<uint64_t>(std::max(-lowest, highest + 1))));
    }
    return sum.isConstant() ? std::nullopt : std::optional(sum);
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
    Reach reach{{}, {index.constant(), index.constant()}};
    for (const Index::Term& term : index.terms()) {
      const auto isUsed = [&](int id) { return term.uses(id); };
      if (std::ranges::none_of(inner_, isUsed)) {
        reach.fixed = reach.fixed + Index(term);
        continue;
      }
      reach.rest.lowest += term.range().lowest;
      reach.rest.highest += term.range().highest;
      reach.variesInTile = reach.variesInTile || std::ranges::any_of(inTile_, isUsed);
    }
    return reach;
  }

  void consider(const Bound& bound) {
    if (bound.index.isIndirect() || !bound.index.uses(var_.id)) return;
    const bool hasNearEdge = bound.begin > bound.index.range().lowest;
    const bool hasFarEdge = bound.end <= bound.index.range().highest;
    // Both edges at once belong to a fixed axis, which peeling serves.
    if (hasNearEdge == hasFarEdge || (hasFarEdge && !bound.index.usesExtent())) return;
    const Reach reach = reachOf(bound.index);
    // Any other test costs one branch for a whole tile, and is left alone.
    if (!reach.variesInTile || contains(tests_, bound)) return;
    tests_.push_back(bound);
    const int64_t least =
        hasNearEdge ? bound.begin - reach.rest.lowest : reach.rest.highest + 1 - bound.end;
    int64_t& known =
        leastOf_.try_emplace(hasNearEdge ? reach.fixed : reach.fixed * -1, least).first->second;
    known = std::max(known, least);
  }

  Expr withoutTests(const Expr& expr) const {
    return assuming(expr, [&](const Bound& bound) { return contains(tests_, bound); });
  }

  Var var_;
  std::set<int> inner_;   ///< The variables that the body binds,
  std::set<int> inTile_;  ///< and those of its unrolled and vector loops.
  Bounds tests_;
  std::map<Index, int64_t> leastOf_;  ///< All tests pass if each index is at least its value.
};

bool hasOpenLoop(const Block& block) {
  return std::ranges::any_of(block, [](const Stmt& stmt) {
    return (stmt.limit && stmt.loop != LoopKind::Vector) || hasOpenLoop(stmt.body);
  });
}

}  // namespace

Block skipEdgeTests(Block body, Var var) {
  // Around a whole row of tiles, a test costs too little to repay a copy of them and all their
  // tails.
  if (hasOpenLoop(body)) return body;
  const EdgeTests tests(body, var);
  const std::optional<Index> failures = tests.failures();
  if (!failures) return body;
  Block both;
  both.push_back(
      {.kind = Stmt::Kind::If, .bounds = {{*failures, 0, 1}}, .body = tests.withoutTests(body)});
  both.push_back(
      {.kind = Stmt::Kind::If, .bounds = {{*failures, -kNoEdge, 0}}, .body = std::move(body)});
  return both;
}

}  // namespace hone
