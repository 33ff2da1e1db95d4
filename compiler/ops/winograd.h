// Winograd's algorithm for convolutions of any rank, stride, dilation and window.
#pragma once

#include "compiler/ops/winograd_transforms.h"

namespace hone {

/// One spatial axis of a convolution, and the F(tile, taps) that is applied along it.
///
/// A stride parts the window into phases, each a shorter window with stride 1. What is still longer
/// than `taps` is cut into pieces. Phases and pieces are *folds*: they become further channels.
struct WinogradAxis {
  int64_t outputs = 1;
  int64_t window = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t tile = 1;  ///< With 1 nothing is transformed, and each tap is a fold.
  int64_t taps = 1;
  std::optional<Dim> varyingOutputs;  ///< If they vary, `outputs` is their capacity.

  int64_t phases() const;
  /// The taps of one phase, if the axis is transformed.
  int64_t phaseWindow() const;
  int64_t folds() const;
  int64_t points() const { return tile + taps - 1; }

  /// The results of one tile lie this far apart, and as many tiles interleave in one span.
  int64_t spacing() const;
  int64_t span() const { return tile * spacing(); }
  int64_t spans() const { return ceilDiv(outputs, span()); }
  Dim spansOfRun() const { return ceilDiv(varyingOutputs.value_or(outputs), span()); }
};

struct WinogradConv {
  std::string name;
  int data = 0;     ///< A stage `[batch, spatial..., channel]`, with its padding.
  int weights = 0;  ///< A stage `[window..., channel of a group, filter]`.
  Dim batch = 1;
  int64_t groups = 1;
  std::vector<WinogradAxis> axes;
  WinogradPoints points = WinogradPoints::Fitted;
  bool keepsGrid = false;  ///< The tiles have the axes of the result, and are not numbered through.

  /// `[batch, spans..., spacings...]`, so that the tiles of a span are neighbours.
  Dims grid() const;
  /// Whether its tiles can be numbered through without a run's extents.
  bool hasPlainGrid() const;
  Dims tileAxes() const;
  int64_t tiles() const { return grid().product().capacity(); }
  int64_t folds() const;
};

/// F(tile, 3) along both axes of a 3x3 convolution with stride 1 and this result.
std::vector<WinogradAxis> squareTiles(const Dims& result, int64_t tile);

/// Adds the transforms around the stage that `multiply` adds, and returns an element of the result.
Expr expandWinograd(Program& program, const WinogradConv& conv, const Multiply& multiply);

/// A rough time, in multiply-adds, of `conv` with `channels` in each group. If no axis is
/// transformed, that of the direct algorithm.
double estimateCost(const WinogradConv& conv, int64_t channels, int64_t filters);

/// The square tiles that may pay for a result of this shape. 1 is the direct algorithm.
std::vector<int64_t> winogradTilesFor(const Shape& result);

/// Which of them the estimate prefers.
int64_t preferredWinogradTile(const Shape& result, int64_t channels);

}  // namespace hone
