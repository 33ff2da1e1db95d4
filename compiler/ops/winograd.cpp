#include "compiler/ops/winograd.h"

#include <numeric>

#include "compiler/ops/reshape.h"

namespace hone {
namespace {

/// The place in the window of tap `tap` of a fold. It may lie beyond the window's end.
Index tapOf(const WinogradAxis& axis, const Index& fold, const Index& tap) {
  return (fold / axis.phases() * axis.taps + tap) * axis.phases() + fold % axis.phases();
}

/// Translates between the indices of a convolution and those of its bilinear form.
class WinogradIndices {
 public:
  WinogradIndices(Program& program, const WinogradConv& conv)
      : program_(program), conv_(conv), rank_(count(conv.axes)), grid_(conv.grid()) {
    for (const WinogradAxis& axis : conv.axes) folds_.push_back(axis.folds());
    folds_.push_back(program[conv.weights].extent(rank_));
  }

  int64_t depth() const { return elementCount(folds_); }

  /// Of the data in whole tiles, one point for each result, with the folds among the channels.
  Dims gatheredShape() const {
    Dims shape{conv_.batch};
    for (const WinogradAxis& axis : conv_.axes)
      shape.push_back(axis.spansOfRun() * axis.span() + (axis.taps - 1) * axis.spacing());
    shape.push_back(conv_.groups * depth());
    return shape;
  }

  Expr gathered(Indices at) const {
    const Indices fold = unflatten(at.back() % depth(), folds_);
    at.back() = at.back() / depth() * folds_.back() + fold.back();
    Bounds inside;
    for (int i = 0; i < rank_; ++i) {
      const WinogradAxis& axis = conv_.axes[i];
      at[i + 1] = at[i + 1] * axis.stride + tapOf(axis, fold[i], 0) * axis.dilation;
      program_.bound(inside, at[i + 1], program_[conv_.data].dim(i + 1));
    }
    return guard(inside, program_.at(conv_.data, at), floatLiteral(0));
  }

  /// From `[tile, inputs..., depth]`.
  Indices inGathered(const Indices& at) const {
    const Indices tile = inGrid(at);
    const Indices inputs = perAxis(at.begin() + count(conv_.tileAxes()));
    Indices position{tile[0]};
    for (int i = 0; i < rank_; ++i) {
      const WinogradAxis& axis = conv_.axes[i];
      position.push_back(tile[1 + i] * axis.span() + inputs[i] * axis.spacing() +
                         tile[1 + rank_ + i]);
    }
    position.push_back(at.back());
    return position;
  }

  /// At `[taps..., depth, filter]`.
  Expr weight(const Indices& at) const {
    const Indices taps = perAxis(at.begin());
    Indices position = unflatten(at[at.size() - 2], folds_);
    Bounds inside;
    for (int i = 0; i < rank_; ++i) {
      position[i] = tapOf(conv_.axes[i], position[i], taps[i]);
      inside.push_back({position[i], 0, conv_.axes[i].window});
    }
    position.push_back(at.back());
    return guard(inside, program_.at(conv_.weights, position), floatLiteral(0));
  }

  /// `[tile, outputs..., filter]` of each element of the result.
  Indices result(int64_t filters) const {
    Indices tile(grid_.size(), Var{0, conv_.batch.capacity()});
    Indices outputs;
    for (int i = 0; i < rank_; ++i) {
      const WinogradAxis& axis = conv_.axes[i];
      const Index at = Var{i + 1, axis.outputs};
      tile[1 + i] = at / axis.span();
      tile[1 + rank_ + i] = at % axis.spacing();
      if (axis.tile > 1) outputs.push_back(at / axis.spacing() % axis.tile);
    }
    Indices position = fromGrid(tile);
    position.insert(position.end(), outputs.begin(), outputs.end());
    position.emplace_back(Var{rank_ + 1, filters});
    return position;
  }

 private:
  /// The place in the grid of the tile that the first of `at` name.
  Indices inGrid(const Indices& at) const {
    if (!conv_.keepsGrid) return reshapedIndices(grid_, {grid_.product()}, {at[0]});
    Indices tile(grid_.size(), at[0]);
    for (int i = 0; i < rank_; ++i) {
      tile[1 + i] = at[1 + i] / conv_.axes[i].spacing();
      tile[1 + rank_ + i] = at[1 + i] % conv_.axes[i].spacing();
    }
    return tile;
  }

  Indices fromGrid(const Indices& tile) const {
    if (!conv_.keepsGrid) return {flatten(tile, grid_.capacities())};
    Indices at{tile[0]};
    for (int i = 0; i < rank_; ++i)
      at.push_back(tile[1 + i] * conv_.axes[i].spacing() + tile[1 + rank_ + i]);
    return at;
  }

  /// Spreads one index for each level over all axes.
  Indices perAxis(Indices::const_iterator level) const {
    Indices indices;
    for (const WinogradAxis& axis : conv_.axes) indices.push_back(axis.tile > 1 ? *level++ : 0);
    return indices;
  }

  Program& program_;
  const WinogradConv& conv_;
  int rank_;
  Dims grid_;
  Shape folds_;  ///< `[folds..., channels of a group]`
};

}  // namespace

int64_t WinogradAxis::phases() const { return tile > 1 ? stride / std::gcd(stride, dilation) : 1; }

int64_t WinogradAxis::phaseWindow() const {
  return ceilDiv(window, stride / std::gcd(stride, dilation));
}

int64_t WinogradAxis::folds() const {
  return tile > 1 ? phases() * ceilDiv(phaseWindow(), taps) : window;
}

int64_t WinogradAxis::spacing() const {
  return tile > 1 ? dilation / std::gcd(stride, dilation) : 1;
}

Dims WinogradConv::grid() const {
  Dims grid{batch};
  for (const WinogradAxis& axis : axes) grid.push_back(axis.spansOfRun());
  for (const WinogradAxis& axis : axes) grid.emplace_back(axis.spacing());
  return grid;
}

bool WinogradConv::hasPlainGrid() const { return isPlainReshape(grid(), {grid().product()}); }

Dims WinogradConv::tileAxes() const {
  if (!keepsGrid) return {grid().product()};
  Dims tiles{batch};
  for (const WinogradAxis& axis : axes) tiles.push_back(axis.spansOfRun() * axis.spacing());
  return tiles;
}

int64_t WinogradConv::folds() const {
  int64_t all = 1;
  for (const WinogradAxis& axis : axes) all *= axis.folds();
  return all;
}

std::vector<WinogradAxis> squareTiles(const Dims& result, int64_t tile) {
  const auto along = [&](const Dim& outputs) -> WinogradAxis {
    return {.outputs = outputs.capacity(),
            .tile = tile,
            .taps = tile > 1 ? 3 : 1,
            .varyingOutputs = outputs.varies() ? std::optional(outputs) : std::nullopt};
  };
  return {along(result[1]), along(result[2])};
}

Expr expandWinograd(Program& program, const WinogradConv& conv, const Multiply& multiply) {
  const WinogradIndices indices(program, conv);
  const Dims shape = indices.gatheredShape();
  const int gathered =
      program.compute(conv.name + ".tiles", shape, indices.gathered(axesOf(shape)));
  for (const WinogradAxis& axis : conv.axes) program[gathered].tiling.push_back(axis.span());
  program[gathered].tiling.push_back(conv.axes.back().spacing());
  Bilinear form{
      .name = conv.name,
      .tiles = conv.tileAxes(),
      .groups = conv.groups,
      .depth = indices.depth(),
      .columns = program[conv.weights].type.shape.back(),
      .inputAt = [&](const Indices& at) { return program.at(gathered, indices.inGathered(at)); },
      .weightAt = [&](const Indices& at) { return indices.weight(at); }};
  for (const WinogradAxis& axis : conv.axes) {
    if (axis.tile == 1) continue;
    form.levels.push_back(
        winogradLevel(static_cast<int>(axis.tile), static_cast<int>(axis.taps), conv.points));
  }
  return expandBilinear(program, form, multiply, indices.result(form.columns));
}

/// Larger tiles save arithmetic, but enlarge the weights, which come from memory on every run.
double estimateCost(const WinogradConv& conv, int64_t channels, int64_t filters) {
  constexpr double kFetchPerWeight = 8;
  // Fetching and multiplying overlap, but for this share of the shorter one.
  constexpr double kUnhiddenShare = 0.3;
  constexpr double kPerTransformedValue = 8;
  // Fewer channels than this still take a whole vector.
  constexpr double kFewestChannels = 8;
  double points = 1;
  for (const WinogradAxis& axis : conv.axes) points *= static_cast<double>(axis.points());
  const auto tiles = static_cast<double>(conv.tiles());
  const auto depth = static_cast<double>(conv.folds() * channels);
  const double perPoint = std::max(static_cast<double>(conv.groups) * depth, kFewestChannels) +
                          static_cast<double>(filters);
  const double transforms = points > 1 ? kPerTransformedValue * tiles * points * perPoint : 0;
  const double perWeight =
      std::max(tiles, kFetchPerWeight) + kUnhiddenShare * std::min(tiles, kFetchPerWeight);
  return points * depth * static_cast<double>(filters) * perWeight + transforms;
}

std::vector<int64_t> winogradTilesFor(const Shape& result) {
  // F(4,3) quadruples the weights, which a few tiles cannot repay in time or in memory.
  constexpr int64_t kFewestLargeTiles = 8;
  const WinogradConv large{.batch = result[0], .axes = squareTiles(result, 4)};
  if (large.tiles() < kFewestLargeTiles) return {1, 2};
  return {1, 2, 4};
}

int64_t preferredWinogradTile(const Shape& result, int64_t channels) {
  return std::ranges::min(winogradTilesFor(result), {}, [&](int64_t tile) {
    return estimateCost({.batch = result[0], .axes = squareTiles(result, tile)}, channels,
                        result.back());
  });
}

}  // namespace hone
