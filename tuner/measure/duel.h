#pragma once

namespace hone {

/// A challenger wins a pair if it takes less than this share of the incumbent's time.
constexpr double kWinningRatio = 0.99;

/// The runs whose median is one sample of a kernel of about `seconds`.
double runsPerSampleOf(double seconds);

/// A sequential test of whether a challenger is faster than the incumbent. A pair that it wins
/// scores one point, and any other costs two.
class Duel {
 public:
  void addPair(double challengerSeconds, double incumbentSeconds);

  bool isWon() const;
  bool isOver() const;

 private:
  int pairs_ = 0;
  int score_ = 0;
};

}  // namespace hone
