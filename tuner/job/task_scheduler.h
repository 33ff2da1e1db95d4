#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace hone {

/// What a job knows of one task.
struct TaskStatus {
  std::string name;
  int weight = 1;
  double flops = 0;
  int trials = 0;  ///< In this job, as are the failures.
  int failures = 0;
  int earlierRounds = 0;        ///< Spent before this process, or dropped from `history`.
  std::vector<double> history;  ///< The best seconds after each of the latest rounds; 0 for none.
  double storedSeconds = 0;     ///< The best before the first round.
  double speedup = 1;           ///< Of the best over the default schedule.
  double rooflineSeconds = 0;   ///< Of its best kernel, at the measured peak and bandwidths.
  bool isBoundByArithmetic = false;  ///< Rather than by memory, in that roofline.
  /// Of its seconds here over those of its trials, which are all scaled to one first timing.
  double scale = 1;
  int trialsSinceGain = 0;
  /// The calls that it counts as in place of its weight, as under another plan or at other shapes.
  std::optional<double> spareWeight;
  int runningRounds = 0;  ///< Begun, and not stored yet.
  bool hasLeads = false;
  bool exhausted = false;
  bool refined = false;  ///< No step of coordinate descent is left to try.

  double best() const { return history.empty() ? storedSeconds : history.back(); }
  void addRound(double bestSeconds);
  /// Takes the scale that a round has measured, if that shows that the first timing was disturbed.
  void correctScale(double measured);

  /// Only once other algorithms have had their turn, since those lower the roofline.
  bool isAtRoofline() const;
  /// Whether it has gone long without a gain.
  bool isStale() const;
  /// Whether further trials are unlikely to gain anything.
  bool isSettled() const;
};

/// The share of the tasks' time that is in those that are not settled.
double unsettledShare(const std::vector<TaskStatus>& tasks);

/// The task to give the next round to: any that has had none, then any with leads, then the one
/// that is expected to take the most off the model's time. Nothing if all are exhausted.
/// A task that is settled or at its roofline waits for all others, as does a refined one while
/// `refining`.
/// `isAllowed`, if given, narrows the choice.
std::optional<int> nextTask(const std::vector<TaskStatus>& tasks, bool refining = false,
                            const std::function<bool(int)>& isAllowed = {});

}  // namespace hone
