#pragma once

#include <functional>
#include <map>
#include <memory>

#include "compiler/codegen/object.h"
#include "compiler/support/process.h"
#include "database/records.h"
#include "tuner/worker/protocol.h"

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
};

/// What a kernel did instead of giving a result.
class KernelFailure : public std::runtime_error {
 public:
  KernelFailure(Outcome outcome, const std::string& detail)
      : std::runtime_error(detail), outcome(outcome) {}

  Outcome outcome;
};

/// The job is over, which says nothing about the kernel that was running.
struct Stopped {};

/// Seconds that the workers have run, and have been ready to but found their processor taken.
struct WorkerLoad {
  double running = 0;
  double waiting = 0;
};

/// Runs kernels in the hone-worker beside this program, and starts a new one after a failure.
class Runner {
 public:
  /// A worker may use `memoryBytes`; 0 means half of the machine's. Once `mustStop` returns true,
  /// running and later calls throw Stopped.
  explicit Runner(int64_t memoryBytes = 0, std::function<bool()> mustStop = {});

  /// Sets the library that the following kernels are in.
  void load(std::string library);

  /// These throw KernelFailure. `timeout` is in seconds for one run.
  std::string check(const RunnableKernel& kernel, double timeout);
  std::vector<double> time(const RunnableKernel& kernel, int runs, double timeout);

  /// Discards the worker, whose memory a wrong kernel may have damaged.
  void restart();

  WorkerLoad workerLoad() const;

 private:
  std::string exchange(protocol::Command command, int64_t buffer, std::string_view payload,
                       double timeout);
  Process::Io awaitReply(protocol::Reply& reply, Clock::time_point deadline);
  std::string prepare(const RunnableKernel& kernel, int runs);

  int64_t memoryBytes_;
  std::function<bool()> mustStop_;
  std::string program_;
  std::unique_ptr<Process> worker_;
  WorkerLoad earlierLoad_;
  std::string library_;
  bool libraryLoaded_ = false;
  std::map<std::string, int64_t> buffers_;
  int64_t storedBytes_ = 0;
};

}  // namespace hone
