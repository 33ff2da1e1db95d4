#pragma once

#include <map>

#include "compiler/codegen/object.h"
#include "tuner/device/connection.h"

namespace hone {

/// One argument of a kernel. The worker keeps it under `key`, so `make` is seldom called.
struct RunArgument {
  std::string key;
  std::function<Tensor()> make;
  bool cold = false;  ///< Timed runs find it in no cache, as a model finds its weights.
};

struct RunnableKernel {
  CompiledKernel code;
  std::vector<RunArgument> arguments;  ///< The last is the output, as it is before a check.
  int threads = 1;

  /// With the extents of its code, which are numbers, after the output.
  std::vector<RunArgument> allArguments() const;
};

/// Seconds that the workers have run, and have been ready to but found their processor taken.
struct WorkerLoad {
  double running = 0;
  double waiting = 0;
};

/// Runs kernels in a worker.
class Runner {
 public:
  explicit Runner(WorkerOptions options = {}) : connection_(std::move(options)) {}

  const Device& device() { return connection_.device(); }
  WorkerOptions& options() { return connection_.options(); }

  /// Sets the library that the following kernels are in.
  void load(std::string library);

  /// These throw KernelFailure. `timeout` is in seconds for all the runs.
  std::string check(const RunnableKernel& kernel, double timeout);
  std::vector<double> time(const RunnableKernel& kernel, int runs, double timeout);

  /// Discards the worker, whose memory a wrong kernel may have damaged.
  void restart() { connection_.close(); }

  /// As of the last load().
  WorkerLoad workerLoad() const;

 private:
  /// Returns whether the worker lacked anything.
  bool supply(const RunnableKernel& kernel);
  std::string describe(const RunnableKernel& kernel, int runs) const;

  WorkerConnection connection_;
  WorkerLoad earlierLoad_;
  WorkerLoad load_;
  std::string library_;
  bool libraryLoaded_ = false;
  std::map<std::string, int64_t> buffers_;
  int64_t storedBytes_ = 0;
};

/// The doubles in a worker's reply.
std::vector<double> secondsIn(const std::string& reply);

}  // namespace hone
