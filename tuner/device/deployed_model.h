#pragma once

#include "compiler/package/manifest.h"
#include "tuner/device/connection.h"

namespace hone {

struct RunTime {
  double seconds = 0;
  std::vector<double> calls;  ///< Empty unless they were asked for.
};

/// A package that is ready to run, in this process or behind a runner.
class DeployedModel {
 public:
  virtual ~DeployedModel() = default;

  virtual const Manifest& manifest() const = 0;

  /// A model with ranges starts each run from its first state, so that its caches never fill. The
  /// results stay valid until the next call.
  virtual std::vector<Tensor> run(const std::vector<Tensor>& inputs) = 0;

  /// Each sample is the mean of `runs` with the inputs of the last run(), timed where they happen.
  virtual std::vector<RunTime> time(int samples, int runs, bool byCall) = 0;
};

/// `folder` holds the members of a package, and is not needed afterwards. Without a command in
/// `worker`, the model runs in this process, and writes to `outputs` if there are any.
std::unique_ptr<DeployedModel> deploy(const std::string& folder, WorkerOptions worker,
                                      const std::vector<Tensor>& outputs = {});

}  // namespace hone
