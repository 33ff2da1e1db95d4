#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/graph/workload.h"
#include "compiler/target/target.h"

namespace hone {

enum class Outcome : uint8_t { Timed, Rejected, Crashed, TimedOut, Wrong };

std::string_view nameOf(Outcome outcome);
/// A name that this release does not know counts as Rejected.
Outcome parseOutcome(std::string_view name);

/// Where, when and with what a trial was measured.
struct Provenance {
  std::string host;
  double unixTime = 0;
  std::string honeVersion;
  int64_t codegenVersion = 0;

  static Provenance now();

  /// Whether its seconds compare with those that this release measures on `measuringHost`.
  bool isFrom(const std::string& measuringHost) const;
};

/// One measured candidate.
struct Trial {
  std::string id;  ///< A hash of the rest, set by the database: the same in every copy.
  std::string trace;
  std::string codeHash;
  Outcome outcome = Outcome::Timed;
  std::string detail;  ///< Why it failed.

  /// The incumbent's `seconds` times the ratio of the interleaved samples, so that the trials of
  /// one job compare although the machine's speed drifts.
  double seconds = 0;
  /// Over the default schedule, through the same ratios. Records are ranked by this.
  double speedup = 1;
  std::vector<double> samples;
  std::vector<double> incumbentSamples;

  /// Its output was right and it beat the incumbent, or was the first. Only these are applied.
  bool confirmed = false;
  std::string revoked;   ///< Why a confirmed trial is no longer applied. The id does not cover it.
  std::string features;  ///< For the cost model.
  std::string origin;    ///< What proposed it: default, search, seed or record.
  std::string job;
  Provenance provenance = Provenance::now();

  bool isWinner() const { return confirmed && revoked.empty(); }
};

struct Record {
  std::string workloadKey;
  Target target;
  Trial trial;
};

/// The hash that `record.trial.id` should be.
std::string fingerprintOf(const Record& record);

/// A sum of products seen as a matrix product. A convolution's rows are its output pixels, its
/// columns its filters, and its depth the terms of one sum.
struct Product {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;

  auto operator<=>(const Product&) const = default;
};

/// A tile that another tuner found. It is never applied, only measured.
struct Seed {
  Product problem;
  Product tile;
  double slowdown = 1;  ///< Against the best tile of that problem in the same log.
  std::string source;
};

/// A job ends at the first limit that it reaches. Zero is no limit.
struct Budget {
  int64_t trials = 0;
  double seconds = 0;
  double deadline = 0;  ///< In Unix time.
};

struct JobTask {
  std::string workloadKey;
  int weight = 1;

  bool operator==(const JobTask&) const = default;
};

/// The weighted sum of a model's kernels after some time of tuning.
struct Milestone {
  double spentSeconds = 0;
  double modelSeconds = 0;
};

/// One `hone tune` command, over however many processes it took.
struct Job {
  std::string id;
  std::string key;  ///< Equal for the jobs of equal commands.
  std::string model;
  std::string extents;  ///< As JSON, the shapes and ranges that the model was read with.
  std::string host;
  Target target;
  std::vector<JobTask> tasks;
  Budget budget;

  double started = 0;  ///< In Unix time, as is the next.
  double updated = 0;
  double spentSeconds = 0;
  int64_t trials = 0;
  bool finished = false;
  std::string stopCause;  ///< Why an unfinished job stopped, if it could still say so.

  double peakFlops = 0;
  double jitter = 0;      ///< The typical relative change between two timings of one kernel.
  double contention = 0;  ///< The share of its time that the worker waited for a processor.
  std::vector<Milestone> milestones;
  double untunedSeconds = 0;  ///< Of the whole model, as is the next; 0 if it was not timed.
  double tunedSeconds = 0;
};

/// Names a prepared model. A measured error holds for one set of weights only.
struct ModelKeys {
  std::string structure;  ///< Of its calls, and of how they are joined.
  std::string weights;

  bool operator==(const ModelKeys&) const = default;
};

/// How far a model's results may move from those of float32.
struct ErrorBudget {
  double bound = 0;
  /// It bounds the mean Kullback-Leibler divergence of the first output's softmax. Otherwise it
  /// bounds the relative L2 distance of the worst output in the worst run.
  bool isDivergence = false;

  /// Fails if there are both.
  static std::optional<ErrorBudget> of(std::optional<double> maxError,
                                       std::optional<double> maxDivergence);

  std::string_view flag() const { return isDivergence ? "--max-divergence" : "--max-error"; }
  std::string_view measure() const { return isDivergence ? "divergence" : "error"; }
  /// As "an error of 0.003".
  std::string describe() const;

  bool operator==(const ErrorBudget&) const = default;
};

/// A decoder's seconds for each token of a prompt, and for each step.
struct TokenSeconds {
  double prompt = 0;
  double step = 0;
};

/// What one arithmetic costs in one layer.
struct OptionMeasure {
  std::string name;
  double seconds = 0;   ///< In one sample; 0 if it has not been timed.
  double variance = 0;  ///< The square of the error that it alone gives the model's result,
                        ///< or the divergence.
  TokenSeconds tokenSeconds;
  std::string rounding;  ///< The id of its weights' corrections, if samples have shaped those.
};

struct PlanLayer {
  std::string site;                    ///< As a recipe names it.
  std::string name;                    ///< Of its float32 task.
  std::string decides;                 ///< As "a branch", if it must stay exact for that.
  std::vector<OptionMeasure> options;  ///< The exact one first.
  int64_t probes = 0;  ///< The weight of its variances; 0 until a sample has shown its error.
};

/// An arithmetic for each layer, which was run on all the samples.
struct ParetoPoint {
  double seconds = 0;  ///< The sum of its kernels.
  double error = 0;    ///< In the measure of the front's budget.
  double leastBudget =
      0;  ///< That it serves: its error, with a margin for inputs that were not seen.
  std::vector<std::string> options;  ///< One for each layer.
  double agreement = 0;  ///< With a divergence: the share of rows that keep their likeliest class.
  int64_t bytes = 0;     ///< Of its weights.
  TokenSeconds tokenSeconds;
};

/// The recipes that one job has found for a model, and what it measured to find them. A job without
/// an error budget has only a grouping, which holds for any weights.
struct ParetoFront {
  ModelKeys keys;
  Target target;
  std::string model;
  std::string job;
  std::string host;
  double unixTime = 0;       ///< When it was first stored.
  double searchSeconds = 0;  ///< That it has taken so far.

  /// An option for each site that is not left as fused. It serves every point that has the site.
  std::map<std::string, std::string> grouping;
  /// Options that the job times again once they are tuned.
  std::map<std::string, std::string> contested;
  bool isGroupingTimed = false;

  ErrorBudget budget;  ///< That the job had.
  std::string samplesKey;
  int64_t samples = 0;        ///< That the points were run on.
  int64_t heldOut = 0;        ///< Those that shaped no rounding or, without one, no choice.
  int64_t probedSamples = 0;  ///< The number of the next sample to probe the layers with.
  bool isCutShort = false;    ///< It lacks the point for its own budget yet.
  std::vector<PlanLayer> layers;
  /// The exact one first. Each further one is faster, and needs a larger budget.
  std::vector<ParetoPoint> points;

  bool hasBudget() const { return budget.bound > 0; }

  /// The fastest that serves `bound`.
  const ParetoPoint& pointFor(double bound) const;

  /// The ids of the roundings that a point takes, by site.
  std::map<std::string, std::string> roundingsOf(const ParetoPoint& point) const;

  /// For when what an option computes has changed.
  void forgetErrors();

  double speedupOf(const ParetoPoint& point) const { return points[0].seconds / point.seconds; }

  /// Whether one with a budget has what the functions above and its readers rely on.
  bool isWellFormed() const;
};

/// A piece of the corrections by which some weights are rounded; see rounding/error_feedback.h.
struct RoundingPart {
  std::string id;  ///< A hash of all the pieces.
  int64_t number = 0;
  std::string bytes;
};

/// Whatever a database holds. A workload comes before its records.
using Entry = std::variant<Workload, Record, Seed, Job, ParetoFront, RoundingPart>;

}  // namespace hone
