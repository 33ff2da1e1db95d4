#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>

#include "compiler/support/process.h"
#include "database/records.h"
#include "tuner/device/device.h"
#include "tuner/worker/protocol.h"

namespace hone {

/// What a kernel did instead of giving a result.
class KernelFailure : public std::runtime_error {
 public:
  KernelFailure(Outcome outcome, const std::string& detail)
      : std::runtime_error(detail), outcome(outcome) {}

  Outcome outcome;
};

/// The job is over, which says nothing about the kernel that was running.
struct Stopped {};

/// A worker that had answered is gone, and did not come back.
class WorkerUnreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A request for a worker that another process holds.
struct RelayedRequest {
  int line = 0;                              ///< Each has a worker of its own.
  std::optional<protocol::Command> command;  ///< Without one, the worker is dismissed.
  int64_t number = 0;
  std::string payload;
  double limit = 0;
};

struct WorkerOptions {
  /// A shell command that starts a worker on its stdin and stdout; empty for hone's own.
  std::string command;
  int64_t memoryBytes = 0;        ///< The worker's cap; 0 means half of its machine's.
  double reconnectSeconds = 600;  ///< Long enough for a board to reboot.
  /// Once it returns true, running and later calls throw Stopped.
  std::function<bool()> mustStop = [] { return false; };
  std::function<void(const std::string&)> onWarning = [](const std::string&) {};
  /// If set, it carries the requests in place of a command, and returns their replies.
  std::function<std::string(RelayedRequest)> relay;

  bool isLocal() const { return command.empty() && !relay; }
};

/// The line to one worker, which is started when it is first needed, and again after a failure.
class WorkerConnection {
 public:
  explicit WorkerConnection(WorkerOptions options) : options_(std::move(options)) {}
  WorkerConnection(WorkerConnection&& other) noexcept;
  ~WorkerConnection() { close(); }

  WorkerOptions& options() { return options_; }
  const Device& device();
  int64_t memoryCap();

  /// If not, the next request finds a worker that holds nothing.
  bool isOpen() const { return worker_ != nullptr || line_ > 0; }
  void close();

  /// Runs `requests`, and from their start again if the connection drops.
  void persist(const std::function<void()>& requests);

  /// For use within persist(). Throws KernelFailure. The worker keeps `limit`, in seconds, so that
  /// a slow line is never taken for a slow kernel.
  std::string exchange(protocol::Command command, int64_t number = 0, std::string_view payload = {},
                       double limit = 0);

 private:
  struct Dropped {
    std::string cause;
    bool wasKilled = false;
  };

  std::string name() const;
  void stopIfAsked();
  [[noreturn]] void drop(Process::Io io);
  void open();
  void start();
  void connect();
  void awaitGreeting();
  void awaitOutput(Clock::time_point deadline);
  void send(std::string_view bytes);
  void receive(char* bytes, size_t size);
  [[noreturn]] void reject(protocol::Status status, const std::string& bytes, double limit);

  WorkerOptions options_;
  std::unique_ptr<Process> worker_;
  int line_ = 0;  ///< Of a relay, while it is open.
  std::optional<Device> device_;
};

}  // namespace hone
