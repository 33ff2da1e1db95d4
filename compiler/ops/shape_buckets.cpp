#include "compiler/ops/shape_buckets.h"

#include <cmath>

#include "compiler/ops/op.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// The extents that get a schedule. Every common height of a register tile divides most of them.
struct Ladder {
  int64_t first;  ///< After 1.
  int64_t factor;
  int rungs;
};

constexpr Ladder kFineLadder{6, 4, 4};
constexpr Ladder kCoarseLadder{24, 16, 2};
constexpr Ladder kSingleRung{96, 16, 1};

/// Beyond this many selectors, only the first varies between buckets.
constexpr int kMostSelectors = 3;

/// Whether it is 1 only where all its symbols are.
bool isProductOfSymbols(const Dim& dim) {
  return dim.constant() == 0 && count(dim.terms()) == 1 && dim.terms()[0].scale == 1 &&
         std::ranges::all_of(dim.terms()[0].factors, [](const Dim::Factor& factor) {
           return factor.kind == Dim::Factor::Kind::Symbol;
         });
}

double ratioOf(int64_t a, int64_t b) {
  return static_cast<double>(std::max<int64_t>({a, b, 1})) /
         static_cast<double>(std::max<int64_t>(std::min(a, b), 1));
}

Shape rungsOf(const Dim& selector, const Ladder& ladder) {
  const auto [lowest, highest] = selector.range();
  int64_t rung = ladder.first;
  while (rung * ladder.factor <= lowest) rung *= ladder.factor;
  Shape rungs;
  // A last rung that the range cuts down to about the one before would add nothing.
  for (; count(rungs) < ladder.rungs && (rungs.empty() || highest >= 2 * rungs.back());
       rung *= ladder.factor)
    rungs.push_back(std::clamp(rung, lowest, highest));
  if (count(rungs) > 1 && rungs[1] < 2 * rungs[0]) rungs.erase(rungs.begin());
  if (canBeUnit(selector)) rungs.push_back(1);
  return rungs;
}

/// Finds the point at which the selectors of a function come nearest to given values.
class PointFinder {
 public:
  explicit PointFinder(const Graph& function)
      : symbols_(function.symbols()), selectors_(selectorsOf(function)) {
    for (const Node& node : function.nodes()) {
      for (const Dim& dim : node.type.varying) {
        if (dim.varies() && !contains(extents_, dim)) extents_.push_back(dim);
      }
      if (node.op == "slice") addSlacks(node, function.dims(node.inputs[0]));
    }
  }

  std::optional<Point> find(const Shape& wanted) const {
    // From above, a product of symbols that must stay small can get stuck at 0.
    const std::optional<Point> fromAbove = descend(wanted, kMaxElements);
    return fromAbove ? fromAbove : descend(wanted, 1);
  }

 private:
  static constexpr double kInvalid = 1e30;

  /// One symbol at a time, since a selector seldom has more than two.
  std::optional<Point> descend(const Shape& wanted, int64_t start) const {
    constexpr int kSweeps = 3;
    Point point(symbols_.back().id + 1);
    for (const Symbol& symbol : symbols_)
      point[symbol.id] = std::clamp(start, symbol.range.lowest, symbol.range.highest);
    double least = costOf(point, wanted);
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (const Symbol& symbol : symbols_) {
        for (const int64_t value : valuesOf(symbol, point, wanted)) {
          const int64_t before = std::exchange(point[symbol.id], value);
          const double cost = costOf(point, wanted);
          if (cost >= least) point[symbol.id] = before;
          least = std::min(least, cost);
        }
      }
    }
    return least < kInvalid ? std::optional(point) : std::nullopt;
  }

  void addSlacks(const Node& slice, const Dims& source) {
    const Dims starts = slice.attrs.dims("starts");
    for (int axis = 0; axis < count(source); ++axis) {
      const Dim last = starts[axis] + (slice.type.dim(axis) - 1) * slice.attrs.at("steps")[axis];
      for (const Dim& slack :
           {starts[axis], last, source[axis] - 1 - starts[axis], source[axis] - 1 - last}) {
        if (slack.range().lowest < 0) slacks_.push_back(slack);
      }
    }
  }

  /// Powers of two and their halves again, and what would make each selector exact.
  Shape valuesOf(const Symbol& symbol, Point point, const Shape& wanted) const {
    Shape values{symbol.range.lowest};
    for (int64_t power = 1; power < symbol.range.highest; power *= 2)
      values.insert(values.end(), {power, 3 * power});
    for (int i = 0; i < count(selectors_); ++i) {
      Interval range = symbol.range;
      while (range.lowest < range.highest) {
        point[symbol.id] = (range.lowest + range.highest) / 2;
        if (selectors_[i].at(point) < wanted[i]) {
          range.lowest = point[symbol.id] + 1;
        } else {
          range.highest = point[symbol.id];
        }
      }
      values.push_back(range.lowest);
    }
    for (int64_t& value : values)
      value = std::clamp(value, symbol.range.lowest, symbol.range.highest);
    return values;
  }

  double costOf(const Point& point, const Shape& wanted) const {
    // The rules give no tiles and no vectors to an axis of 1.
    constexpr double kCostOfUnitAxis = 3;
    double cost = 1;
    for (int i = 0; i < count(selectors_); ++i) cost *= ratioOf(selectors_[i].at(point), wanted[i]);
    double faults = 0;
    for (const Dim& slack : slacks_)
      faults += static_cast<double>(std::max<int64_t>(-slack.at(point), 0));
    for (const Dim& extent : extents_) {
      const int64_t value = extent.at(point);
      faults += static_cast<double>(std::max<int64_t>(1 - value, 0));
      if (value == 1 && !contains(wanted, 1)) cost *= kCostOfUnitAxis;
    }
    return faults > 0 ? kInvalid * faults : cost;
  }

  std::vector<Symbol> symbols_;
  Dims selectors_;
  Dims extents_;
  Dims slacks_;  ///< These must not be negative.
};

/// How many of the axes vary that a window slides along.
int64_t varyingSidesOf(const Graph& function) {
  int64_t most = 0;
  for (const Node& node : function.nodes()) {
    if (node.attrs.contains("dilations") && node.type.varies())
      most = std::max(most, std::count_if(node.type.varying.begin() + 1, node.type.varying.end(),
                                          std::mem_fn(&Dim::varies)));
  }
  return most;
}

/// The sides of images grow together, so only the least and the greatest points of both are kept.
void dropOblongs(std::vector<Shape>& targets) {
  const Shape first = targets.front();
  Shape greatest = first;
  for (const Shape& target : targets)
    std::ranges::transform(greatest, target, greatest.begin(), std::ranges::max);
  std::erase_if(targets, [&](const Shape& target) {
    return !contains(target, 1) && target != first && target != greatest;
  });
}

/// Whether it only counts the matrices of products, which have no operand in common.
bool isBatchOfProducts(const Graph& function, const Dim& selector) {
  bool isBatch = false;
  for (const Node& node : function.nodes()) {
    if (!multiplies(node)) continue;
    isBatch =
        node.op == "matmul" && std::ranges::all_of(node.inputs, [&](NodeId operand) {
          const Dims dims = function.dims(operand);
          return count(dims) > 2 && dims[0] == selector && std::ranges::count(dims, selector) == 1;
        });
    if (!isBatch) break;
  }
  return isBatch;
}

const Ladder& ladderFor(const Graph& function, int selectors) {
  if (selectors >= kMostSelectors) return kSingleRung;
  // A signal is seldom as short as a few tokens are.
  const bool isOfRows = selectors == 1 && varyingSidesOf(function) == 0;
  return isOfRows && std::ranges::any_of(function.nodes(), multiplies) ? kFineLadder
                                                                       : kCoarseLadder;
}

}  // namespace

bool canBeUnit(const Dim& selector) {
  return isProductOfSymbols(selector) && selector.range().lowest <= 1 &&
         selector.range().highest > 1;
}

Dims selectorsOf(const Graph& function) {
  Dims selectors;
  const auto add = [&](const Dims& dims) {
    for (const Dim& dim : dims) {
      if (dim.varies() && !contains(selectors, dim)) selectors.push_back(dim);
    }
  };
  add(function.outputs().at(0).shape);
  bool isByRows = true;
  for (const Node& node : function.nodes()) {
    if (node.kind != Node::Kind::Operator || findOp(node.op).fusion < Fusion::Reduction) continue;
    add(node.type.varying);
    if (!node.attrs.contains("dilations")) add(function[node.inputs[0]].type.varying);
    isByRows = isByRows && !multiplies(node);
  }
  for (const Node& node : function.nodes())
    isByRows = isByRows && !(node.type.varies() && node.type.varying.back().varies());
  // Whole rows of a light function cost the same, however they are grouped.
  return isByRows && count(selectors) > 1 ? Dims{selectors.product()} : selectors;
}

std::vector<FunctionRef> bucketsOf(const FunctionRef& function) {
  if (function->symbols().empty()) return {function};
  const Dims selectors = selectorsOf(*function);
  const bool hasBatch = count(selectors) > 1 && isBatchOfProducts(*function, selectors[0]);
  std::vector<Shape> targets(1);
  for (int i = 0; i < count(selectors); ++i) {
    Shape rungs = rungsOf(selectors[i], ladderFor(*function, count(selectors)));
    // Each matrix takes the same code, and a schedule for few has enough jobs for many.
    if (i == 0 && hasBatch && canBeUnit(selectors[0])) rungs = {2, 1};
    // A sum of one term is too rare to repay a copy of all the tiles.
    if (canBeUnit(selectors[i]) && !contains(function->outputs().at(0).shape, selectors[i]) &&
        i > 0)
      rungs.pop_back();
    if (i > 0 && count(selectors) > kMostSelectors) rungs.resize(1);
    std::vector<Shape> longer;
    for (const Shape& target : targets) {
      for (const int64_t rung : rungs) longer.emplace_back(target).push_back(rung);
    }
    targets = std::move(longer);
  }
  if (hasBatch) {
    // Only a step of one row is short enough for a batch of one to matter.
    std::erase_if(targets, [](const Shape& target) {
      return target[0] == 1 && std::ranges::count(target, 1) == 1;
    });
  }
  if (varyingSidesOf(*function) > 1) dropOblongs(targets);
  const PointFinder finder(*function);
  std::vector<FunctionRef> buckets;
  std::vector<Shape> taken;
  for (const Shape& target : targets) {
    const std::optional<Point> point = finder.find(target);
    if (!point || contains(taken, selectors.at(*point))) continue;
    taken.push_back(selectors.at(*point));
    Graph bucket = *function;
    bucket.point = *point;
    buckets.push_back(std::make_shared<const Graph>(std::move(bucket)));
  }
  require(!buckets.empty() && unitsOf(*buckets[0]).empty(),
          "no extents within the ranges suit an operator of {}; widen them",
          print(function->outputs().at(0).shape));
  return buckets;
}

std::vector<FunctionRef> bucketsFor(const FunctionRef& function, const std::vector<Point>& runs) {
  std::vector<FunctionRef> all = bucketsOf(function);
  if (runs.empty() || count(all) == 1) return all;
  std::vector<FunctionRef> general = all;
  std::erase_if(general, [](const FunctionRef& bucket) { return !unitsOf(*bucket).empty(); });
  std::vector taken{general[nearestBucket(general, runs[0])]};
  for (const Point& run : runs) {
    const FunctionRef& nearest = all[nearestBucket(all, run)];
    if (!contains(taken, nearest)) taken.push_back(nearest);
  }
  return taken;
}

std::vector<Symbol> unitsOf(const Graph& bucket) {
  std::vector<Symbol> units;
  if (bucket.point.empty()) return units;
  for (const Dim& selector : selectorsOf(bucket)) {
    if (canBeUnit(selector) && selector.at(bucket.point) == 1) selector.collect(units);
  }
  return units;
}

std::optional<int64_t> ceilingOf(const Graph& bucket, const std::vector<FunctionRef>& buckets) {
  const Dims selectors = selectorsOf(*buckets[0]);
  if (count(selectors) != 1) return std::nullopt;
  // The first rung's tile is only as high as its point, so one more row reads all weights again.
  const auto isHigher = [&](const Graph& one) {
    return selectors[0].at(one.point) > kFineLadder.first;
  };
  if (isHigher(bucket) ||
      std::ranges::none_of(buckets, [&](const FunctionRef& one) { return isHigher(*one); }))
    return std::nullopt;
  return kFineLadder.first;
}

int nearestBucket(const std::vector<FunctionRef>& buckets, const Point& run) {
  const Dims selectors = selectorsOf(*buckets[0]);
  const auto distanceOf = [&](const FunctionRef& bucket) {
    const std::optional<int64_t> ceiling = ceilingOf(*bucket, buckets);
    double distance = ceiling && selectors[0].at(run) > *ceiling ? HUGE_VAL : 1;
    for (const Symbol& unit : unitsOf(*bucket)) distance *= run.at(unit.id) == 1 ? 1 : HUGE_VAL;
    for (const Dim& selector : selectors)
      distance *= ratioOf(selector.at(run), selector.at(bucket->point));
    return distance;
  };
  return static_cast<int>(std::ranges::min_element(buckets, {}, distanceOf) - buckets.begin());
}

Graph atItsPoint(const Graph& bucket) {
  return substitute(bucket, [&](const Symbol& symbol) { return Dim(bucket.point.at(symbol.id)); });
}

Graph withUnitsFixed(const Graph& bucket) {
  const std::vector<Symbol> units = unitsOf(bucket);
  return substitute(
      bucket, [&](const Symbol& symbol) { return contains(units, symbol) ? 1 : Dim(symbol); });
}

}  // namespace hone
