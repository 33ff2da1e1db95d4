#pragma once

#include <map>

#include "search/rules/draft.h"

namespace hone {

/// Chooses where the producers of the draft's output are computed: at the root, or in one of the
/// loops around and within that output.
class Locator {
 public:
  explicit Locator(Draft& draft);

  /// The readers of `id` must have their locations already.
  Location choose(int id);

 private:
  struct Level {
    int host;
    Loop loop;
    bool canHost;
    std::map<int, Shape> extents;  ///< What one iteration needs of each stage.
    double trips = 1;              ///< Of this loop and all around it.
  };

  void addLevels(int host, int last);
  void measureLevels();
  int depthOf(int id) const;
  int depthAt(const Site& site) const;

  Draft& draft_;
  std::vector<Level> levels_;  ///< Outermost first.
};

}  // namespace hone
