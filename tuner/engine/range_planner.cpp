#include "tuner/engine/range_planner.h"

#include <bit>

#include "compiler/graph/interface.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int64_t kUsualBatch = 64;
constexpr int64_t kUsualLength = 512;
/// Most networks halve an image five times.
constexpr int64_t kLeastSide = 32;

/// A build reserves addresses for its bounds. No tensor may take more than the first of these,
/// unless the runs come near to that themselves.
constexpr double kFreeBytes = 2e9;
constexpr double kMostRoom = 32;

/// How far a range reaches beyond what has been seen.
enum class Room : uint8_t {
  Wide,
  Above,   ///< Many a model cannot take a short axis.
  Modest,  ///< To the next power of two, and none for a batch of 1.
};

Interval rangeOf(const SeenDimension& dimension, Room room) {
  const auto [least, most] = dimension.seen;
  const auto powerFrom = [](int64_t extent) {
    return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent))),
                    kMaxElements);
  };
  const bool staysSingle = dimension.isBatch && most == 1;
  if (staysSingle && (room == Room::Modest || dimension.isOfImageBatch)) return dimension.seen;
  const int64_t lowest = dimension.isOfImage && least >= kLeastSide ? kLeastSide : 1;
  const int64_t usual = dimension.isOfImageBatch ? 1
                        : dimension.isBatch      ? kUsualBatch
                                                 : kUsualLength;
  return {room == Room::Above ? least : std::min(least, lowest),
          room == Room::Modest ? powerFrom(most + 1) : std::max(usual, powerFrom(2 * most))};
}

/// The bytes of the largest tensor that varies: at that point, or else at the bounds.
double largestBytes(const Graph& graph, const Point* point) {
  double largest = 0;
  for (const Node& node : graph.nodes()) {
    if (node.function) largest = std::max(largest, largestBytes(*node.function, point));
    if (!node.type.varies()) continue;
    auto bytes = static_cast<double>(info(node.type.dtype).bytes);
    for (const int64_t extent : point != nullptr ? node.type.dims().at(*point) : node.type.shape)
      bytes *= static_cast<double>(extent);
    largest = std::max(largest, bytes);
  }
  return largest;
}

/// Fails unless the model takes each run.
void requireSuitable(const IrModule& module, const std::vector<Shapes>& runs, bool limitsRoom) {
  const Ranges& ranges = module.ranges;
  const std::vector<NamedType> inputs = interfaceOf(module).inputs;
  Point bounds;
  for (const Dimension& dimension : ranges.dimensions)
    bounds.push_back(dimension.symbol.range.highest);
  double needed = 0;
  for (const Shapes& run : runs) {
    const Point point = pointOf(ranges.dimensions, inputs, run, bounds);
    for (const auto& [lesser, greater, isEquality, node, checkpoint] : ranges.requirements) {
      const int64_t slack = (greater - lesser).at(point);
      require(checkpoint > 0 || slack == 0 || (slack > 0 && !isEquality), ErrorKind::BadShape,
              "node {} does not take all of these shapes under one set of ranges", quote(node));
    }
    needed = std::max(needed, largestBytes(module.graph, &point));
  }
  require(!limitsRoom ||
              largestBytes(module.graph, nullptr) <= std::max(kFreeBytes, kMostRoom * needed),
          "these ranges reserve too much");
}

class RangePlanner {
 public:
  RangePlanner(const OpenAxes& axes, const RangeRequest& request)
      : request_(request), seen_(axes.extentsOf(request.runs)) {
    seen_.maxExtent = request.maxExtent;
    for (const SeenDimension& dimension : axes.dimensionsOf(seen_, request.runs)) {
      const auto [least, most] = dimension.seen;
      const auto given = request.given.find(dimension.name);
      const bool stays = least == most && (dimension.isOfImage || (dimension.isBatch && most == 1));
      if (given != request.given.end() && given->second.lowest <= least &&
          most <= given->second.highest) {
        given_.insert(*given);
      } else if (!stays || !request.fixesWhatStays) {
        free_.push_back(dimension);
      }
    }
  }

  PlannedRanges run() && {
    for (const Room ofBatches : {Room::Wide, Room::Modest}) {
      DimensionRanges ranges = given_;
      for (const SeenDimension& one : free_)
        ranges[one.name] = rangeOf(one, one.isBatch ? ofBatches : Room::Wide);
      if (tryRanges(ranges)) return std::move(best_.value());
    }
    // Some axis must be narrower. From the runs alone, each is given the room that it can have.
    best_ = open(seen_, false);
    tryRanges(given_);
    for (const std::vector<SeenDimension>& group : groups()) {
      for (const Room room : {Room::Wide, Room::Above, Room::Modest}) {
        DimensionRanges ranges = best_->extents.dimensions;
        for (const SeenDimension& one : group) ranges[one.name] = rangeOf(one, room);
        if (tryRanges(ranges)) break;
      }
    }
    return std::move(*best_);
  }

 private:
  PlannedRanges open(ImportOptions extents, bool limitsRoom) const {
    if (!varies(extents)) extents.example.clear();
    PlannedRanges planned{extents, request_.open(extents)};
    requireSuitable(planned.session.fused().module, request_.runs, limitsRoom);
    return planned;
  }

  bool tryRanges(DimensionRanges ranges) {
    ImportOptions extents = seen_;
    ranges.merge(extents.dimensions);
    extents.dimensions = std::move(ranges);
    if (!tried_.insert(extents.dimensions).second) return false;
    return succeeds([&] { best_ = open(extents, !free_.empty()); });
  }

  /// Each try imports the model, so of many dimensions those that were alike go together. Batches
  /// come last.
  std::vector<std::vector<SeenDimension>> groups() const {
    constexpr int kMostApart = 8;
    std::map<std::tuple<bool, Interval, int>, std::vector<SeenDimension>> alike;
    for (int i = 0; i < count(free_); ++i)
      alike[{free_[i].isBatch, free_[i].seen, count(free_) > kMostApart ? 0 : i}].push_back(
          free_[i]);
    std::vector<std::vector<SeenDimension>> all;
    all.reserve(alike.size());
    for (auto& [likeness, group] : alike) all.push_back(std::move(group));
    return all;
  }

  const RangeRequest& request_;
  ImportOptions seen_;
  DimensionRanges given_;
  std::vector<SeenDimension> free_;
  std::set<DimensionRanges> tried_;
  std::optional<PlannedRanges> best_;
};

}  // namespace

PlannedRanges planRanges(const OpenAxes& axes, const RangeRequest& request) {
  return RangePlanner(axes, request).run();
}

bool varies(const ImportOptions& extents) {
  return std::ranges::any_of(extents.dimensions, [](const auto& dimension) {
    return dimension.second.lowest < dimension.second.highest;
  });
}

}  // namespace hone
