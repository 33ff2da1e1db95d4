#include "search/graph/trade_off.h"

#include <algorithm>
#include <cmath>

#include "compiler/support/arithmetic.h"

namespace hone {
namespace {

/// A smaller gain may be the noise of a timing, and is not worth an error.
bool isClearlyFaster(const OptionCost& option, const OptionCost& other) {
  constexpr double kLeastGain = 1.03;
  return option.seconds * kLeastGain < other.seconds;
}

}  // namespace

TradeOff::TradeOff(std::vector<std::vector<OptionCost>> layers) : layers_(std::move(layers)) {
  for (int layer = 0; layer < count(layers_); ++layer) addMovesAlongHull(layer);
  std::ranges::stable_sort(moves_, std::greater(), &Move::worth);
  // What is left of the error may still buy an option off the hull. The largest gains go first.
  std::vector<Move> others;
  for (int layer = 0; layer < count(layers_); ++layer) {
    const std::vector<OptionCost>& options = layers_[layer];
    for (int option = 1; option < count(options); ++option)
      others.push_back({layer, option, options[0].seconds - options[option].seconds});
  }
  std::ranges::stable_sort(others, std::greater(), &Move::worth);
  moves_.insert(moves_.end(), others.begin(), others.end());
}

/// Each move is the one that saves the most seconds for its variance, from the move before.
void TradeOff::addMovesAlongHull(int layer) {
  constexpr double kLeastVariance = 1e-30;
  const std::vector<OptionCost>& options = layers_[layer];
  for (int from = 0;;) {
    Move best{layer, from};
    for (int to = 0; to < count(options); ++to) {
      if (!isClearlyFaster(options[to], options[from])) continue;
      const double added = std::max(options[to].variance - options[from].variance, kLeastVariance);
      const double worth = (options[from].seconds - options[to].seconds) / added;
      if (worth > best.worth) best = {layer, to, worth};
    }
    if (best.option == from) return;
    moves_.push_back(best);
    from = best.option;
  }
}

Picks TradeOff::within(double error) const {
  Picks picks(layers_.size());
  double left = error * error;
  for (const Move& move : moves_) {
    const OptionCost& from = layers_[move.layer][picks[move.layer]];
    const OptionCost& to = layers_[move.layer][move.option];
    if (!isClearlyFaster(to, from) || to.variance - from.variance > left) continue;
    left -= to.variance - from.variance;
    picks[move.layer] = move.option;
  }
  return picks;
}

double TradeOff::secondsOf(const Picks& picks) const {
  double seconds = 0;
  for (int layer = 0; layer < count(picks); ++layer)
    seconds += layers_[layer][picks[layer]].seconds;
  return seconds;
}

double TradeOff::predictedError(const Picks& picks) const {
  double variance = 0;
  for (int layer = 0; layer < count(picks); ++layer)
    variance += layers_[layer][picks[layer]].variance;
  return std::sqrt(variance);
}

}  // namespace hone
