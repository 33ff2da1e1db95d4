#pragma once

#include <functional>
#include <map>
#include <memory>

#include "compiler/codegen/object.h"
#include "compiler/support/process.h"
#include "database/database.h"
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

/// Runs kernels in a worker process, and starts a new one after a failure.
class Runner {
 public:
  /// An empty `command` means the hone-worker beside this program.
  explicit Runner(std::vector<std::string> command = {});

  /// Sets the library that the following kernels are in.
  void load(std::string library);

  /// These throw KernelFailure. `timeout` is in seconds for one run.
  std::string check(const RunnableKernel& kernel, double timeout);
  std::vector<double> time(const RunnableKernel& kernel, int runs, double timeout);

  /// Discards the worker, whose memory a wrong kernel may have damaged.
  void restart();

 private:
  std::string exchange(protocol::Command command, int64_t buffer, std::string_view payload,
                       double timeout);
  std::string prepare(const RunnableKernel& kernel, int runs);

  std::vector<std::string> command_;
  std::unique_ptr<Process> worker_;
  std::string library_;
  bool libraryLoaded_ = false;
  std::map<std::string, int64_t> buffers_;
  int64_t storedBytes_ = 0;
};

}  // namespace hone
