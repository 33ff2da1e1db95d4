#include "compiler/schedule/loop_builder.h"

#include <bit>
#include <set>

#include "compiler/schedule/edge_tests.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int64_t kWidestVector = 64;
constexpr int64_t kLeastEvenedStep = 5;
constexpr int64_t kLeastStepInThirds = 9;
constexpr int64_t kFewestMaskedLanes = 3;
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
  Splitter(LoopBuilder& owner, const Loop& loop, Range& range, TailStrategy strategy,
           const Body& body, const TailBody& tail)
      : owner_(owner),
        loop_(loop),
        range_(range),
        whole_(range),
        rest_(strategy.rest),
        maskedLanes_(strategy.maskedLanes),
        body_(body),
        tail_(tail) {}

  Block run() {
    require(loop_.kind != LoopKind::Vector || whole_.extent <= kWidestVector,
            "a vector of {} lanes exceeds the limit of {}", whole_.extent, kWidestVector);
    Block block = whole_.end ? openRange(*whole_.end) : closedRange();
    range_ = whole_;
    return block;
  }

 private:
  using VarBody = std::function<Block(const Index&)>;
  using RangeBody = std::function<Block(const Range&)>;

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
      inner = skipEdgeTests(std::move(inner), var);
    Block wrapped;
    wrapped.push_back(makeLoop(kind, var, limit, std::move(inner)));
    return wrapped;
  }

  /// Gives `body` the lesser of `value` and `highest`, and at least 0.
  Block clamping(const Index& value, int64_t highest, const VarBody& body) {
    if (highest == 0) return body(0);
    const Var var{owner_.nextVar_++, highest + 1};
    Block inner = body(var);
    if (inner.empty()) return inner;
    Block wrapped;
    wrapped.push_back(
        {.kind = Stmt::Kind::Let, .var = var, .body = std::move(inner), .offset = value});
    return wrapped;
  }

  /// The same for a value that lies in that range wherever `body` does anything.
  Block knowing(const Index& value, int64_t highest, const VarBody& body) {
    Block block = clamping(value, highest, body);
    if (highest > 0 && !block.empty()) block[0].isWithinRange = true;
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
    // Only the first of all the blocks of an axis that varies has an edge at a fixed place.
    const bool isOpenBlock = whole_.end && !whole_.base.isConstant();
    if (loop_.kind == LoopKind::Peeled && var.extent > 1 && !isOpenBlock)
      findCuts(block, var, cuts);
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
      return bodyOver({whole_.base + (whole_.extent - extent), extent, whole_.end, whole_.stop});
    });
  }

  Block closedRange() {
    Block block = wholeSteps({});
    append(block, lastPiece());
    return block;
  }

  Block openRange(const Dim& end) {
    const Index left = whole_.stop.value_or(owner_.program_.indexOf(end)) - whole_.base;
    if (whole_.isMaskedVector) {
      if (kind() != LoopKind::Vector && step() >= whole_.extent) return bodyOver(whole_);
      if (std::optional<Block> vector = maskedVector(left)) return std::move(*vector);
      ++owner_.brokenMasks_;
    } else if (whole_.isWholeOpenAxis()) {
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
    return stepsAndTail(length);
  }

  /// A tile of few rows waits for its own sums, and takes nearly as long as a whole one. So a rest
  /// below this takes the last whole step into the tail, which then has no such piece.
  int64_t shortestPiece() const {
    if (rest_ != Rest::Exactly || step() < kLeastEvenedStep) return 1;
    if (step() >= kLeastStepInThirds) return step() / 3;
    return whole_.extent > step() ? step() / 2 + 1 : 1;
  }

  Block stepsAndTail(const Index& length) {
    const int64_t shortest = shortestPiece();
    const int64_t longest = std::min(whole_.extent, step() + (shortest > 1 ? shortest : 0) - 1);
    const Index rest = length % step();
    const Index isShort = (rest + (step() - 1)) / step() - (rest + (step() - shortest)) / step();
    const auto withSteps = [&](const Index& steps, const Index& left) {
      Block block = wholeSteps(steps);
      const auto pieces = [&](const RangeBody& body) { return piecesOf(length, left, body); };
      if (!tail_ || longest < 2) {
        append(block, pieces([&](const Range& piece) { return bodyOver(piece); }));
        return block;
      }
      const Range tail{whole_.base + steps * step(), longest, whole_.end, whole_.base + length};
      range_ = tail;
      append(block, onlyIf({left, 1, kMaxElements}, tail_([&](const Body& body) {
                             Block all = pieces([&](const Range& piece) {
                               range_ = piece;
                               return body();
                             });
                             range_ = tail;
                             return all;
                           })));
      return block;
    };
    if (shortest == 1) return withSteps(length / step(), rest);
    return clamping(length / step() - isShort, whole_.extent / step(), [&](const Index& steps) {
      return knowing(length - steps * step(), longest,
                     [&](const Index& left) { return withSteps(steps, left); });
    });
  }

  /// The pieces of the tail, which is the last `left` of `length`.
  Block piecesOf(const Index& length, const Index& left, const RangeBody& body) {
    const int64_t longest = std::min(step() - 1, whole_.extent);
    if (rest_ == Rest::Singly) {
      return afterWholeSteps(length, 1, [&](const Index& base) {
        return repeat(kind(), longest, left, [&](const Index& at) { return body({base + at, 1}); });
      });
    }
    if (shortestPiece() > 1)
      return step() >= kLeastStepInThirds ? inThirds(length, left, body)
                                          : evened(length, left, body);
    const bool masks = maskedLanes_ >= kFewestMaskedLanes && step() % maskedLanes_ == 0 &&
                       std::has_single_bit(static_cast<uint64_t>(maskedLanes_));
    const int64_t longestMasked = masks ? std::min(maskedLanes_ - 1, longest) : 0;
    Block block;
    for (int64_t extent = longest; extent > 0; --extent) {
      if (extent == longestMasked) {
        if (std::optional<Block> last = maskedPiece(length, body)) {
          append(block, std::move(*last));
          break;
        }
      }
      if (rest_ == Rest::Exactly) {
        append(block, onlyIf({left, extent, extent + 1},
                             afterWholeSteps(length, extent, [&](const Index& base) {
                               return body({base, extent});
                             })));
      } else if (rest_ == Rest::InHalves && std::has_single_bit(static_cast<uint64_t>(extent))) {
        append(block, afterWholeSteps(length, extent, [&](const Index& base) {
                 return partOf({base, longest}, left, extent, body);
               }));
      }
    }
    return block;
  }

  /// What the whole vectors leave of `length`. Nothing unless all the code in it can be masked.
  std::optional<Block> maskedPiece(const Index& length, const RangeBody& body) {
    const int64_t lanes = maskedLanes_;
    const Index left = length % lanes;
    const int broken = owner_.brokenMasks_;
    Block block = knowing(length / lanes, (whole_.extent - 1) / lanes, [&](const Index& vectors) {
      const Index base = whole_.base + vectors * lanes;
      return body({base, lanes, whole_.end, base + left, true});
    });
    if (std::exchange(owner_.brokenMasks_, broken) != broken) return std::nullopt;
    return onlyIf({left, 1, lanes}, std::move(block));
  }

  /// The first `length` lanes, which are at least one.
  std::optional<Block> maskedVector(const Index& length) {
    if (kind() != LoopKind::Vector || maskedLanes_ == 0 || whole_.extent < kFewestMaskedLanes)
      return std::nullopt;
    const Var lane{owner_.nextVar_++, whole_.extent};
    Block inner = bodyOver({whole_.base + lane, 1});
    const Stmt& store = inner.at(0).kind == Stmt::Kind::If ? inner[0].body.at(0) : inner[0];
    if (!canMask(store, lane.id)) return std::nullopt;
    return Block{makeLoop(kind(), lane, length, std::move(inner))};
  }

  Block pieceAt(const Index& start, int64_t extent, const RangeBody& body) {
    if (extent > whole_.extent) return {};
    return knowing(start, whole_.extent - extent,
                   [&](const Index& at) { return body({whole_.base + at, extent}); });
  }

  /// A tail of more than a step goes in two pieces of middling length, which share the code for
  /// each length.
  Block evened(const Index& length, const Index& left, const RangeBody& body) {
    const int64_t last = shortestPiece();
    const Index isLong = left / step();
    const Index count = (left + (2 * step() - 1)) / (2 * step()) + isLong;
    return knowing(count, 2, [&](const Index& pieces) {
      return repeat(kind(), 2, pieces, [&](const Index& at) {
        // The first piece leaves `last` to the second.
        const Index first = left - isLong * last;
        return clamping(first - at * step(), step() - 1, [&](const Index& ofFirst) {
          return knowing(ofFirst + at * last, step() - 1, [&](const Index& size) {
            Block block;
            for (int64_t extent = step() - 1; extent > 0; --extent) {
              append(block, onlyIf({size, extent, extent + 1},
                                   pieceAt(length - extent - (isLong - at) * last, extent, body)));
            }
            return block;
          });
        });
      });
    });
  }

  /// A third of a high tile still keeps the core busy. So the tail goes in such thirds, and in one
  /// piece of under two, which takes far less code than every length would.
  Block inThirds(const Index& length, const Index& left, const RangeBody& body) {
    const int64_t third = shortestPiece();
    const Index odd = left % third;
    const Index isOdd = (odd + (third - 1)) / third;
    const int64_t most = (step() + third - 1) / third;
    Block block = clamping(left / third - isOdd, most, [&](const Index& thirds) {
      return repeat(kind(), most, thirds, [&](const Index& at) {
        return pieceAt(length - left + at * third, third, body);
      });
    });
    for (int64_t more = 1; more < third; ++more) {
      append(block, onlyIf({left / third, 1, kMaxElements},
                           onlyIf({odd, more, more + 1},
                                  pieceAt(length - (third + more), third + more, body))));
    }
    append(block,
           onlyIf({left, 1, third},
                  inHalves({whole_.base, std::min(third - 1, whole_.extent)}, length, body)));
    return block;
  }

  /// The first `length` of `within`.
  Block inHalves(const Range& within, const Index& length, const RangeBody& body) {
    Block block;
    for (auto extent = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(within.extent)));
         extent > 0; extent /= 2)
      append(block, partOf(within, length, extent, body));
    return block;
  }

  Block openSteps(const Index& length) {
    const bool isUnrolled = kind() == LoopKind::Unrolled;
    const int64_t number = whole_.extent / step();
    const auto body = [&](const Index& at) {
      const Index base = whole_.base + at * step();
      Block inner =
          bodyOver(step() > 1 ? Range{base, step(), whole_.end, whole_.stop} : Range{base, 1});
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

  /// The part of `within` that the bit `extent` of its length stands for.
  Block partOf(const Range& within, const Index& length, int64_t extent, const RangeBody& body) {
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
    if (std::optional<Block> masked = whole_.isMaskedVector ? std::nullopt : maskedVector(length))
      return onlyIf({length, 1, kMaxElements}, std::move(*masked));
    return inHalves(whole_, length, vector);
  }

  LoopBuilder& owner_;
  const Loop& loop_;
  Range& range_;
  Range whole_;
  Rest rest_;
  int64_t maskedLanes_;
  const Body& body_;
  const TailBody& tail_;
};

Block LoopBuilder::build(const Loop& loop, Range& range, TailStrategy strategy, const Body& body,
                         const TailBody& tail) {
  return Splitter(*this, loop, range, strategy, body, tail).run();
}

}  // namespace hone
