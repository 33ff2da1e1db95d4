#pragma once

#include "compiler/package/package.h"
#include "compiler/runtime/sites.h"
#include "tuner/device/connection.h"
#include "tuner/device/samples.h"

namespace hone {

struct RunTime {
  double seconds = 0;
  std::vector<double> calls;  ///< Empty unless they were asked for.
};

/// What the runs of a sample gave.
struct Playback {
  std::vector<std::vector<Tensor>> outputs;  ///< Of each run.
  std::vector<std::vector<double>> callSeconds;
  std::vector<hone_site> sites;
};

/// A package that is ready to run, in this process or behind a runner.
class DeployedModel {
 public:
  virtual ~DeployedModel() = default;

  virtual const Manifest& manifest() const = 0;

  /// A model with ranges starts each run from its first state, so that its caches never fill. The
  /// results stay valid until the next call.
  virtual std::vector<Tensor> run(const std::vector<Tensor>& inputs) = 0;

  /// For a package that evaluates recipes.
  virtual Playback play(std::span<const SampleRun> sample, const std::vector<hone_site>& sites) = 0;

  /// Operators without a seed then draw what the interpreter draws, unless a runner has them.
  virtual void clearSeed() {}

  /// Each sample is the mean of `runs` with the inputs of the last run(), timed where they happen.
  virtual std::vector<RunTime> time(int samples, int runs, bool byCall) = 0;
};

/// `package` is not needed afterwards. Without a command in
/// `worker`, the model runs in this process, and writes to `outputs` if there are any.
std::unique_ptr<DeployedModel> deploy(Package& package, WorkerOptions worker,
                                      const std::vector<Tensor>& outputs = {});

}  // namespace hone
