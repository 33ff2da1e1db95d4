#include "tuner/device/connection.h"

#include <unistd.h>

#include <atomic>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"

namespace hone {
namespace {

using protocol::Command;
using protocol::Status;

/// A line that moves no byte in this time, beyond a request's own limit, is dead.
constexpr double kSilenceSeconds = 60;
/// With time to type a password.
constexpr double kGreetingSeconds = 120;
constexpr double kPollSeconds = 0.05;
constexpr double kLongestLimit = 1e8;
constexpr uint64_t kMostReplyBytes = uint64_t{1} << 35;
/// Of one request.
constexpr int kMostDrops = 5;

}  // namespace

WorkerConnection::WorkerConnection(WorkerConnection&& other) noexcept
    : options_(std::move(other.options_)),
      worker_(std::move(other.worker_)),
      line_(std::exchange(other.line_, 0)),
      device_(std::move(other.device_)) {}

std::string WorkerConnection::name() const {
  return options_.command.empty() ? "hone-worker" : "the runner " + quote(options_.command);
}

const Device& WorkerConnection::device() {
  if (!device_) open();
  return *device_;
}

int64_t WorkerConnection::memoryCap() {
  return options_.memoryBytes > 0 ? options_.memoryBytes : device().memoryBytes / 2;
}

void WorkerConnection::close() {
  // A command may be a shell or a pipeline, whose parts end only when their input does.
  constexpr double kClosingSeconds = 0.1;
  if (worker_) worker_->finish(kClosingSeconds);
  worker_.reset();
  try {
    if (line_ > 0) options_.relay({std::exchange(line_, 0)});
  } catch (...) {
    return;  // The worker ends with the process that holds it.
  }
}

void WorkerConnection::stopIfAsked() {
  if (!options_.mustStop()) return;
  close();
  throw Stopped();
}

void WorkerConnection::drop(Process::Io io) {
  constexpr double kExitSeconds = 1;
  const std::string ending = worker_->finish(io == Process::Io::Closed ? kExitSeconds : 0);
  worker_.reset();
  throw Dropped{io == Process::Io::TimedOut ? "no answer" : ending.empty() ? "it ended" : ending};
}

void WorkerConnection::awaitOutput(Clock::time_point deadline) {
  do {
    stopIfAsked();
    if (worker_->awaitOutput(secondsFromNow(kPollSeconds))) return;
  } while (Clock::now() < deadline);
  drop(Process::Io::TimedOut);
}

void WorkerConnection::send(std::string_view bytes) {
  for (Clock::time_point deadline = secondsFromNow(kSilenceSeconds); !bytes.empty();) {
    stopIfAsked();
    const size_t before = bytes.size();
    const Process::Io io = worker_->sendSome(bytes, secondsFromNow(kPollSeconds));
    if (bytes.size() < before) deadline = secondsFromNow(kSilenceSeconds);
    if (io == Process::Io::Closed || Clock::now() >= deadline) drop(io);
  }
}

void WorkerConnection::receive(char* bytes, size_t size) {
  for (Clock::time_point deadline = secondsFromNow(kSilenceSeconds); size > 0;) {
    stopIfAsked();
    const size_t before = size;
    const Process::Io io = worker_->receiveSome(bytes, size, secondsFromNow(kPollSeconds));
    if (size < before) deadline = secondsFromNow(kSilenceSeconds);
    if (io == Process::Io::Closed || Clock::now() >= deadline) drop(io);
  }
}

/// Passes over whatever a login script prints.
void WorkerConnection::awaitGreeting() {
  constexpr int kMostBytes = 64 << 10;
  const Clock::time_point deadline = secondsFromNow(kGreetingSeconds);
  std::string line;
  for (int bytes = 0; bytes < kMostBytes; ++bytes) {
    awaitOutput(deadline);
    line.push_back('\0');
    receive(&line.back(), 1);
    if (!line.ends_with('\n')) continue;
    const size_t at = line.find(protocol::kGreeting);
    if (at != std::string::npos) {
      const std::string_view version =
          trimmed(std::string_view(line).substr(at + protocol::kGreeting.size()));
      require(version == protocol::kVersion, ErrorKind::System,
              "{} speaks protocol {}, and this hone {}; install the worker of hone's release",
              name(), printable(version), protocol::kVersion);
      return;
    }
    line.clear();
  }
  fail(ErrorKind::System, "{} prints something other than hone-worker does; check the command",
       name());
}

void WorkerConnection::start() {
  static std::atomic<int> lines = 0;
  if (options_.relay) {
    line_ = ++lines;
    return;
  }
  worker_ =
      options_.command.empty()
          ? std::make_unique<Process>(std::vector{ownProgram("hone-worker")},
                                      Process::Stderr::Inherit)
          : std::make_unique<Process>(std::vector<std::string>{"/bin/sh", "-c", options_.command},
                                      Process::Stderr::Inherit, "", Process::Terminal::Shared);
  awaitGreeting();
}

void WorkerConnection::connect() try {
  start();
  const Device found = parseDevice(exchange(Command::Describe));
  require(!device_ || (found.model == device_->model && found.features == device_->features &&
                       found.cores >= device_->cores),
          ErrorKind::System,
          "{} now leads to another kind of machine; make it name one, and start again", name());
  if (!device_) device_ = found;
  exchange(Command::LimitMemory, memoryCap());
} catch (const Error&) {
  close();
  throw;
}

/// A command that has never worked is a mistake. One that has is tried until its machine is back.
void WorkerConnection::open() {
  constexpr double kLongestPause = 10;
  const Clock::time_point first = Clock::now();
  for (double pause = 0.25;; pause = std::min(2 * pause, kLongestPause)) {
    const bool hasWorked = device_.has_value();
    try {
      return connect();
    } catch (const Dropped& dropped) {
      stopIfAsked();
      require(hasWorked, ErrorKind::System,
              "{} gave no worker ({}); check that it starts hone-worker", name(), dropped.cause);
      if (options_.command.empty() || secondsSince(first) > options_.reconnectSeconds) {
        throw WorkerUnreachable(fmt::format("{} has not come back in {} ({}); check its machine",
                                            name(), printDuration(secondsSince(first)),
                                            dropped.cause));
      }
    }
    for (const Clock::time_point end = secondsFromNow(pause); Clock::now() < end;) {
      stopIfAsked();
      usleep(static_cast<useconds_t>(kPollSeconds * 1e6));
    }
  }
}

void WorkerConnection::persist(const std::function<void()>& requests) {
  for (int drops = 1, kills = 0;; ++drops) {
    try {
      return requests();
    } catch (const Dropped& dropped) {
      stopIfAsked();
      if (dropped.wasKilled && ++kills > 1)
        throw KernelFailure(Outcome::Crashed,
                            "the system killed it twice, probably for its memory");
      require(drops < kMostDrops, ErrorKind::System, "{} was lost {} times in one request ({})",
              name(), drops, dropped.cause);
      options_.onWarning(fmt::format("lost {} ({}); connecting again", name(), dropped.cause));
    }
  }
}

std::string WorkerConnection::exchange(Command command, int64_t number, std::string_view payload,
                                       double limit) {
  if (!isOpen()) open();
  limit = std::min(limit, kLongestLimit);
  if (options_.relay) {
    stopIfAsked();
    return options_.relay({line_, command, number, std::string(payload), limit});
  }
  const protocol::Request request{
      .command = command, .number = number, .size = payload.size(), .seconds = limit};
  send({reinterpret_cast<const char*>(&request), sizeof request});
  send(payload);
  awaitOutput(secondsFromNow(limit + kSilenceSeconds));
  protocol::Reply reply;
  receive(reinterpret_cast<char*>(&reply), sizeof reply);
  if (reply.status > Status::Killed || reply.size > kMostReplyBytes) {
    close();
    throw Dropped{"a garbled reply"};
  }
  std::string bytes(reply.size, '\0');
  receive(bytes.data(), bytes.size());
  if (reply.status != Status::Done) reject(reply.status, printable(bytes), limit);
  return bytes;
}

void WorkerConnection::reject(Status status, const std::string& bytes, double limit) {
  close();
  switch (status) {
    case Status::Killed:
      throw Dropped{"it was killed", true};
    case Status::Crashed:
      throw KernelFailure(Outcome::Crashed, "the worker ended: " + bytes);
    case Status::TimedOut:
      throw KernelFailure(Outcome::TimedOut, fmt::format("no result in {:.3g} s", limit));
    case Status::Overran:
      throw KernelFailure(Outcome::Wrong, "it wrote outside its buffers");
    case Status::OutOfMemory:
      throw KernelFailure(
          Outcome::Rejected,
          fmt::format("it needs more than the worker's cap of {} MiB", memoryCap() >> 20));
    default:
      throw KernelFailure(Outcome::Rejected, bytes);
  }
}

}  // namespace hone
