// Chooses an option for each layer of a model, to save the most time for a given error.
#pragma once

#include <vector>

namespace hone {

/// What one option of a layer costs. An infinite figure rules the option out.
struct OptionCost {
  double seconds = 0;
  /// The square of the error that it adds to the model's result. The errors of different layers
  /// are unrelated, so their squares add up.
  double variance = 0;
};

/// The number of an option for each layer.
using Picks = std::vector<int>;

class TradeOff {
 public:
  /// The first option of each layer is exact.
  explicit TradeOff(std::vector<std::vector<OptionCost>> layers);

  /// Fast picks whose predicted error is at most `error`.
  Picks within(double error) const;

  double secondsOf(const Picks& picks) const;
  double predictedError(const Picks& picks) const;

 private:
  /// To this option of this layer, from whichever it has.
  struct Move {
    int layer = 0;
    int option = 0;
    double worth = 0;
  };

  void addMovesAlongHull(int layer);

  std::vector<std::vector<OptionCost>> layers_;
  std::vector<Move> moves_;  ///< In the order in which they are tried.
};

}  // namespace hone
