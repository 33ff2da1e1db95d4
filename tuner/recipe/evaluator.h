#pragma once

#include <set>

#include "compiler/passes/arithmetic.h"
#include "search/graph/trade_off.h"
#include "tuner/apply/apply_best.h"
#include "tuner/device/deployed_model.h"
#include "tuner/recipe/arithmetic_search.h"
#include "tuner/recipe/divergence.h"

namespace hone {

/// A figure for each option of each layer.
using OptionTable = std::vector<std::vector<double>>;

struct Experiment {
  int sample = 0;
  Picks picks;           ///< A layer may also get HONE_EVERY_OPTION.
  bool isProbe = false;  ///< It takes only the probed runs.
};

/// What the calls took in some runs.
struct CallTimes {
  OptionTable options;
  double others = 0;  ///< Of those that have no options.
};

struct Observation {
  /// Of the worst output in each run, or else the divergence of all runs, as the budget asks. There
  /// is neither unless the sample has been run exactly before.
  std::vector<double> errors;
  Divergence divergence;
  bool hasNumbers = false;     ///< Whether any output is other than zeros, infinities and NaNs.
  CallTimes steps;             ///< A decoder's runs of one token,
  CallTimes runs;              ///< and all the other runs.
  OptionTable localVariances;  ///< Squared errors of the layers' own results.

  /// What adds up over unrelated sources of error: the square of the worst error, or the
  /// divergence.
  double variance() const;
};

/// One package that holds every option of every layer, so that to try a recipe needs no build. It
/// runs as any package does: with its state, its branches and its threads, here or on a device.
class Evaluator {
 public:
  /// Only the runs of the typical sample are as fast as they would be in a real package. The
  /// request's worker may stop any call. `request` must outlive this object.
  Evaluator(const ArithmeticRequest& request, bool measuresDivergence);

  /// How many experiments run at once.
  int width() const { return count(copies_); }

  /// Times are true only of one experiment at a time.
  std::vector<Observation> observe(const std::vector<Experiment>& experiments);

  /// The function that an option runs, on the operands that it really reads.
  const std::shared_ptr<const Graph>& functionOf(int layer, int option) const {
    return functions_[layer][option];
  }

  /// Of the weights in a package with just these options.
  int64_t bytesOf(const Picks& picks) const;

 private:
  /// A call of the package.
  struct Origin {
    int layer = -1;  ///< -1 if it has no options.
    int option = 0;
    bool isReal = true;              ///< A real package has it too,
    bool takesPrompts = true;        ///< and runs it for more than their last positions.
    std::vector<int64_t> constants;  ///< Their offsets.
  };

  BuiltPackage build(const ArithmeticRequest& request);
  Observation observe(const Experiment& experiment, DeployedModel& copy);

  const std::vector<Sample>& samples_;
  bool measuresDivergence_;
  std::function<bool()> mustStop_;
  Progress& progress_;
  OptionTable zeros_;
  std::vector<std::vector<std::shared_ptr<const Graph>>> functions_;
  std::vector<Origin> origins_;
  std::set<int64_t> constantEdges_;  ///< Where each constant starts, and where the last one ends.
  std::vector<std::unique_ptr<DeployedModel>> copies_;
  std::vector<std::vector<std::vector<Tensor>>> exactOutputs_;  ///< By sample and run.
};

/// Of a decoder's prompt the first, and otherwise all.
std::span<const SampleRun> probedRunsOf(const Sample& sample);

/// Those of a sample that get buckets of their own. The start of a prompt shares that of the rest.
std::vector<Point> runsToBuildFor(const Sample& sample);

/// The task of the bucket of `function` that the run takes.
Task taskAt(const std::shared_ptr<const Graph>& function, const Point& run);

/// With the database's schedules, and with only the buckets that the instrumented runs take.
BuiltPackage buildToMeasure(const PreparedModel& model, const Instrumentation& instrumentation,
                            Database& database, const std::function<bool()>& mustStop);

}  // namespace hone
