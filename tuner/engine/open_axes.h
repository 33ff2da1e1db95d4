#pragma once

#include "tuner/engine/declaration.h"

namespace hone {

/// Those of the inputs of one run.
using Shapes = std::vector<Shape>;

/// The least and the greatest extent of each axis of each input.
struct ShapeBounds {
  bool holds(const Shapes& shapes) const;

  std::vector<std::vector<Interval>> inputs;
};

/// Of all the runs that it has been shown, those that have the least or the greatest of some axis.
class ExtremeRuns {
 public:
  /// Returns whether the run is one of those.
  bool add(const Shapes& shapes);
  const std::vector<Shapes>& runs() const { return runs_; }

 private:
  std::vector<Shapes> runs_;
};

/// A dimension of the inputs, as some runs have shown it.
struct SeenDimension {
  std::string name;  ///< As --dim takes it.
  Interval seen;
  bool isBatch = false;
  bool isOfImage = false;
  bool isOfImageBatch = false;
};

/// The axes of a model's inputs that it leaves to each run.
class OpenAxes {
 public:
  explicit OpenAxes(const Declaration& declaration);

  bool empty() const;
  /// Fails unless the model declares such shapes.
  void requireFit(const Shapes& shapes) const;
  /// Fails unless each is the name of a dimension.
  void requireKnown(const DimensionRanges& given) const;

  /// Extents that hold these runs and no more. Axes of one name are one dimension, and an axis that
  /// is named by a formula follows from others, unless a run shows otherwise. The first run is the
  /// example, and gives each input its rank.
  ImportOptions extentsOf(std::vector<Shapes> runs) const;
  /// The dimensions that `extents` name.
  std::vector<SeenDimension> dimensionsOf(const ImportOptions& extents,
                                          const std::vector<Shapes>& runs) const;

  /// A build's own checks may refuse more. Nothing if the extents are of another model.
  std::optional<ShapeBounds> boundsOf(const ImportOptions& extents) const;

 private:
  struct Axis {
    int input = 0;
    int position = 0;
    std::string name;
  };

  int rankOf(int input, const ImportOptions& extents) const;
  std::vector<Axis> axesUnder(const ImportOptions& extents) const;
  void detachWhatDisagrees(ImportOptions& extents, const Shapes& run) const;

  std::vector<Declaration::Port> inputs_;
  bool convolves_;
};

}  // namespace hone
