#include "compiler/schedule/loop_builder.h"

#include <bit>
#include <set>

#include "compiler/schedule/far_edges.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int64_t kWidestVector = 64;
constexpr int64_t kLeastEvenedStep = 5;
constexpr int64_t kLeastStepInThirds = 9;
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
Stmt makeLoop(LoopKind kind, Var var, std::optional<Index> limit, Block body) {
  Bounds invariant = kind == LoopKind::Parallel ? Bounds() : takeInvariantBounds(body, var);
  Stmt loop{.kind = Stmt::Kind::For,
            .loop = kind,
            .var = var,
            .body = std::move(body),
            .limit = std::move(limit)};
  if (invariant.empty()) return loop;
  Stmt condition{.kind = Stmt::Kind::If, .bounds = std::move(invariant)};
  condition.body.push_back(std::move(loop));
  return condition;
}

Block onlyIf(const Bound& condition, Block body) {
  std::optional<Bounds> open = simplify({condition});
  if (!open || body.empty()) return {};
  if (open->empty()) return body;
  Block wrapped;
  wrapped.push_back({.kind = Stmt::Kind::If, .bounds = std::move(*open), .body = std::move(body)});
  return wrapped;
}

/// Adds the iterations of `var` at which `bound` changes between failing, undecided and holding.
void addCuts(Bound bound, Var var, std::set<int64_t>& cuts) {
  const int64_t stride = bound.index.stride(var.id).value_or(0);
  if (stride == 0 || bound.index.usesExtent()) return;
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

/// Cuts one range into the pieces of one loop.
class LoopBuilder::Splitter {
 public:
  Splitter(LoopBuilder& owner, const Loop& loop, Range& range, Rest rest, const Body& body)
      : owner_(owner), loop_(loop), range_(range), whole_(range), rest_(rest), body_(body) {}

  Block run() {
    require(loop_.kind != LoopKind::Vector || whole_.extent <= kWidestVector,
            "a vector of {} lanes exceeds the limit of {}", whole_.extent, kWidestVector);
    Block block = whole_.end ? openRange(*whole_.end) : closedRange();
    range_ = whole_;
    return block;
  }

 private:
  using VarBody = std::function<Block(const Index&)>;

  int64_t step() const { return loop_.step; }
  LoopKind kind() const { return loop_.kind == LoopKind::Peeled ? LoopKind::Serial : loop_.kind; }

  Block bodyOver(Range piece) {
    range_ = std::move(piece);
    return body_();
  }

  /// A loop of `number` iterations, or of as many as `limit` says.
  Block repeat(LoopKind kind, int64_t number, const std::optional<Index>& limit,
               const VarBody& body) {
    if (number <= 0) return {};
    // A parallel loop stays even with one iteration: it marks its body as a job.
    const bool loops = number > 1 || kind == LoopKind::Parallel;
    const Var var{loops ? owner_.nextVar_++ : 0, number};
    Block inner = body(var);
    if (inner.empty()) return inner;
    if (!loops) return limit ? onlyIf({*limit, 1, kMaxElements}, std::move(inner)) : inner;
    if (kind == LoopKind::Serial && rest_ != Rest::Open && !owner_.program_.extents().empty())
      inner = skipFarEdgeTests(std::move(inner), var);
    Block wrapped;
    wrapped.push_back(makeLoop(kind, var, limit, std::move(inner)));
    return wrapped;
  }

  /// Gives `body` the lesser of `value` and `highest`, and at least 0.
  Block clamping(const Index& value, int64_t highest, const VarBody& body) {
    if (highest == 0) return body(0);
    const Var var{owner_.nextVar_++, highest + 1};
    Block wrapped;
    wrapped.push_back({.kind = Stmt::Kind::Let, .var = var, .body = body(var), .offset = value});
    return wrapped;
  }

  /// The same for a value that lies in that range wherever `body` does anything.
  Block knowing(const Index& value, int64_t highest, const VarBody& body) {
    Block block = clamping(value, highest, body);
    if (highest > 0) block[0].isWithinRange = true;
    return block;
  }

  /// The whole steps, of which a run takes `trips` if that is given.
  Block wholeSteps(const std::optional<Index>& trips) {
    const auto steps = [&](int64_t first, int64_t end) {
      const auto body = [&](const Index& at) {
        return bodyOver({whole_.base + (at + first) * step(), step()});
      };
      if (!trips || end - first == whole_.extent / step())
        return repeat(kind(), end - first, trips, body);
      return clamping(*trips - first, end - first,
                      [&](const Index& limit) { return repeat(kind(), end - first, limit, body); });
    };
    const Var var{owner_.nextVar_, whole_.extent / step()};
    Block block = steps(0, var.extent);
    std::set<int64_t> cuts;
    if (loop_.kind == LoopKind::Peeled && var.extent > 1) findCuts(block, var, cuts);
    if (cuts.empty() || cuts.size() > kMostCuts) return block;
    block.clear();
    cuts.insert(var.extent);
    int64_t first = 0;
    for (const int64_t cut : cuts) append(block, steps(std::exchange(first, cut), cut));
    return block;
  }

  /// The piece that the whole steps leave of the range's extent.
  Block lastPiece() {
    const int64_t extent = whole_.extent % step();
    return repeat(kind(), extent > 0 ? 1 : 0, {}, [&](const Index&) {
      return bodyOver({whole_.base + (whole_.extent - extent), extent, whole_.end});
    });
  }

  Block closedRange() {
    Block block = wholeSteps({});
    append(block, lastPiece());
    return block;
  }

  Block openRange(const Dim& end) {
    const Index left = owner_.program_.indexOf(end) - whole_.base;
    if (whole_.isWholeOpenAxis()) {
      const bool staysOpen =
          kind() == LoopKind::Parallel || (kind() == LoopKind::Serial && rest_ == Rest::Open);
      return staysOpen ? blocksOfAxis(end) : ofLength(left);
    }
    require(kind() != LoopKind::Parallel, "an axis that varies has one parallel loop at most");
    return clamping(left, whole_.extent, [&](const Index& length) { return ofLength(length); });
  }

  /// The last block may reach beyond the capacity, so that all share their code.
  Block blocksOfAxis(const Dim& end) {
    const Dim blocks = ceilDiv(end, step());
    const std::optional<Index> limit =
        blocks.varies() ? std::optional<Index>(owner_.program_.varOf(blocks)) : std::nullopt;
    return repeat(kind(), blocks.range().highest, limit, [&](const Index& at) {
      return bodyOver(
          {at * step(), std::min(step(), whole_.extent), step() > 1 ? whole_.end : std::nullopt});
    });
  }

  Block ofLength(const Index& length) {
    if (kind() == LoopKind::Vector) return vectorsOf(length);
    if (kind() == LoopKind::Unrolled) return openSteps(length);
    if (rest_ == Rest::Open && step() > 1) return openSteps(length);
    if (rest_ == Rest::Exactly && step() >= kLeastStepInThirds) return stepsAndThirds(length);
    const bool evensOut =
        rest_ == Rest::Exactly && step() >= kLeastEvenedStep && whole_.extent > step();
    return evensOut ? evenedOut(length) : stepsAndRest(length);
  }

  /// A tile of few rows waits for its own sums, and takes nearly as long as a whole one. So a short
  /// rest and the last whole step become two pieces of middling length.
  Block evenedOut(const Index& length) {
    const int64_t last = step() / 2 + 1;
    const Index rest = length % step();
    const Index isShort = (rest + (step() - 1)) / step() - (rest + (step() - last)) / step();
    return clamping(length / step(), 1, [&](const Index& hasWholeStep) {
      return clamping(isShort + hasWholeStep - 1, 1, [&](const Index& isEvened) {
        Block block = knowing(length - isEvened * last, whole_.extent,
                              [&](const Index& before) { return stepsAndRest(before); });
        append(block, onlyIf({isEvened, 1, 2},
                             knowing(length - last, whole_.extent - last, [&](const Index& start) {
                               return bodyOver({whole_.base + start, last});
                             })));
        return block;
      });
    });
  }

  /// A third of a high tile still keeps the core busy. So the rest goes in such thirds, and in one
  /// piece of under two, which takes far less code than every length would.
  Block stepsAndThirds(const Index& length) {
    const int64_t third = step() / 3;
    const Index rest = length % step();
    const Index isShort = (rest + (step() - 1)) / step() - (rest + (step() - third)) / step();
    const auto piece = [&](const Index& start, int64_t extent) {
      if (extent > whole_.extent) return Block();
      return knowing(start, whole_.extent - extent,
                     [&](const Index& at) { return bodyOver({whole_.base + at, extent}); });
    };
    return clamping(length / step() - isShort, whole_.extent / step(), [&](const Index& steps) {
      Block block = wholeSteps(steps);
      append(block, knowing(length - steps * step(), step() + third - 1, [&](const Index& left) {
               const Index odd = left % third;
               const Index isOdd = (odd + (third - 1)) / third;
               const int64_t most = (step() + third - 1) / third;
               Block tail = clamping(left / third - isOdd, most, [&](const Index& thirds) {
                 return repeat(kind(), most, thirds, [&](const Index& at) {
                   return piece(length - left + at * third, third);
                 });
               });
               for (int64_t more = 1; more < third; ++more) {
                 append(tail, onlyIf({left / third, 1, kMaxElements},
                                     onlyIf({odd, more, more + 1},
                                            piece(length - (third + more), third + more))));
               }
               append(tail, onlyIf({left, 1, third}, inHalves(length, third - 1)));
               return tail;
             }));
      return block;
    });
  }

  /// A range of at most `longest`.
  Block inHalves(const Index& length, int64_t longest) {
    const Range within{whole_.base, std::min(longest, whole_.extent)};
    Block block;
    for (auto extent = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(within.extent)));
         extent > 0; extent /= 2)
      append(block,
             partOf(within, length, extent, [&](const Range& part) { return bodyOver(part); }));
    return block;
  }

  Block stepsAndRest(const Index& length) {
    Block block = wholeSteps(length / step());
    const int64_t longest = std::min(step() - 1, whole_.extent);
    if (rest_ == Rest::Singly) {
      append(block, afterWholeSteps(length, 1, [&](const Index& base) {
               return repeat(kind(), longest, length % step(),
                             [&](const Index& at) { return bodyOver({base + at, 1}); });
             }));
    }
    for (int64_t extent = longest; extent > 0 && rest_ != Rest::Singly; --extent) {
      if (rest_ == Rest::Exactly) append(block, restOfExactly(extent, length));
      if (rest_ == Rest::InHalves && std::has_single_bit(static_cast<uint64_t>(extent))) {
        append(block, afterWholeSteps(length, extent, [&](const Index& base) {
                 return partOf({base, longest}, length % step(), extent,
                               [&](const Range& part) { return bodyOver(part); });
               }));
      }
    }
    return block;
  }

  Block openSteps(const Index& length) {
    const bool isUnrolled = kind() == LoopKind::Unrolled;
    const int64_t number = whole_.extent / step();
    const auto body = [&](const Index& at) {
      Block inner =
          bodyOver({whole_.base + at * step(), step(), step() > 1 ? whole_.end : std::nullopt});
      return isUnrolled ? onlyIf({length - at * step(), 1, kMaxElements}, std::move(inner)) : inner;
    };
    Block block = isUnrolled
                      ? repeat(kind(), number, {}, body)
                      : clamping((length + (step() - 1)) / step(), number, [&](const Index& limit) {
                          return repeat(kind(), number, limit, body);
                        });
    append(block, lastPiece());
    return block;
  }

  /// Gives `body` the start of a rest of at least `extent`. Its range shows that the rest fits.
  Block afterWholeSteps(const Index& length, int64_t extent, const VarBody& body) {
    return knowing(length / step(), (whole_.extent - extent) / step(),
                   [&](const Index& steps) { return body(whole_.base + steps * step()); });
  }

  Block restOfExactly(int64_t extent, const Index& length) {
    return onlyIf({length % step(), extent, extent + 1},
                  afterWholeSteps(length, extent,
                                  [&](const Index& base) { return bodyOver({base, extent}); }));
  }

  /// The part of `within` that the bit `extent` of its length stands for.
  Block partOf(const Range& within, const Index& length, int64_t extent,
               const std::function<Block(const Range&)>& body) {
    const int64_t pair = 2 * extent;
    return onlyIf({length / extent % 2, 1, 2},
                  knowing(length / pair, (within.extent - extent) / pair, [&](const Index& pairs) {
                    return body({within.base + pairs * pair, extent});
                  }));
  }

  Block vectorsOf(const Index& length) {
    const auto vector = [&](const Range& part) {
      return repeat(LoopKind::Vector, part.extent, {},
                    [&](const Index& lane) { return bodyOver({part.base + lane, 1}); });
    };
    Block block;
    for (auto lanes = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(whole_.extent)));
         lanes > 0; lanes /= 2)
      append(block, partOf(whole_, length, lanes, vector));
    return block;
  }

  LoopBuilder& owner_;
  const Loop& loop_;
  Range& range_;
  Range whole_;
  Rest rest_;
  const Body& body_;
};

Block LoopBuilder::build(const Loop& loop, Range& range, Rest rest, const Body& body) {
  return Splitter(*this, loop, range, rest, body).run();
}

}  // namespace hone
