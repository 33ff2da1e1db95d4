#include "tuner/measure/duel.h"

#include <algorithm>

namespace hone {
namespace {

constexpr int kWinningScore = 9;
constexpr int kLosingScore = -4;
constexpr int kMostDuelPairs = 40;

}  // namespace

double runsPerSampleOf(double seconds) {
  constexpr double kSampleSeconds = 400e-6;
  constexpr double kMostRuns = 15;
  return std::clamp(kSampleSeconds / seconds, 1.0, kMostRuns);
}

void Duel::addPair(double challengerSeconds, double incumbentSeconds) {
  ++pairs_;
  score_ += challengerSeconds < kWinningRatio * incumbentSeconds ? 1 : -2;
}

bool Duel::isWon() const { return score_ >= kWinningScore; }

bool Duel::isOver() const { return isWon() || score_ <= kLosingScore || pairs_ == kMostDuelPairs; }

}  // namespace hone
