#pragma once

#include "tuner/engine/open_axes.h"
#include "tuner/session/session.h"

namespace hone {

struct RangeRequest {
  std::vector<Shapes> runs;
  DimensionRanges given;  ///< The user's. Each holds as long as the runs lie within it.
  int64_t maxExtent = 0;
  /// Fixes a batch of 1 and the sides of images, if the runs agree on them.
  bool fixesWhatStays = false;
  /// Imports and prepares the model.
  std::function<Session(const ImportOptions&)> open;
};

struct PlannedRanges {
  ImportOptions extents;
  Session session;
};

/// Finds ranges that hold the runs, with as much room around them as the model allows. Fails with
/// the model's own error if it cannot even take the runs.
PlannedRanges planRanges(const OpenAxes& axes, const RangeRequest& request);

/// Whether any input may have more than one shape.
bool varies(const ImportOptions& extents);

}  // namespace hone
