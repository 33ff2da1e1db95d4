#pragma once

#include "compiler/passes/arithmetic.h"
#include "search/graph/trade_off.h"
#include "tuner/apply/apply_best.h"
#include "tuner/device/deployed_model.h"

namespace hone {

/// A figure for each option of each layer.
using OptionTable = std::vector<std::vector<double>>;

struct Experiment {
  int sample = 0;
  Picks picks;  ///< A layer may also get HONE_EVERY_OPTION.
};

struct Observation {
  /// Of the worst output in each run. Empty unless the sample has been run exactly before.
  std::vector<double> errors;
  bool hasNumbers = false;  ///< Whether any output is other than zeros, infinities and NaNs.
  OptionTable seconds;
  double otherSeconds = 0;     ///< Of the calls that have no options.
  OptionTable localVariances;  ///< Squared errors of the layers' own results.
};

/// One package that holds every option of every layer, so that to try a recipe needs no build. It
/// runs as any package does: with its state, its branches and its threads, here or on a device.
class Evaluator {
 public:
  /// Only the runs of sample `typical` are as fast as they would be in a real package. `worker`
  /// may stop any call. `samples` must outlive this object.
  Evaluator(const PreparedModel& fused, const std::vector<Layer>& layers,
            const std::vector<Sample>& samples, int typical, Database& database,
            WorkerOptions worker);

  /// How many experiments run at once.
  int width() const { return count(copies_); }

  /// Times are true only of one experiment at a time.
  std::vector<Observation> observe(const std::vector<Experiment>& experiments);

 private:
  /// A call of the package. Its layer is -1 if it has no options, and -2 if no real one has it.
  struct Origin {
    int layer = -1;
    int option = 0;
  };

  Observation observe(const Experiment& experiment, DeployedModel& copy);

  const std::vector<Sample>& samples_;
  std::function<bool()> mustStop_;
  OptionTable zeros_;
  std::vector<Origin> origins_;
  std::vector<std::unique_ptr<DeployedModel>> copies_;
  std::vector<std::vector<std::vector<Tensor>>> exactOutputs_;  ///< By sample and run.
};

/// The task of the bucket of `function` that the run takes.
Task taskAt(const std::shared_ptr<const Graph>& function, const Point& run);

}  // namespace hone
