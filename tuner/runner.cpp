#include "tuner/runner.h"

#include <cstring>
#include <filesystem>
#include <fstream>

#include "compiler/support/error.h"
#include "compiler/support/host.h"

namespace hone {
namespace {

using protocol::Command;

constexpr double kTransferSeconds = 120;
constexpr int64_t kMostStoredBytes = int64_t{768} << 20;
constexpr size_t kMostBuffers = 2000;

}  // namespace

Runner::Runner(int64_t memoryBytes, std::function<bool()> mustStop)
    : memoryBytes_(memoryBytes > 0 ? memoryBytes : usableMemoryBytes() / 2),
      mustStop_(std::move(mustStop)),
      program_(std::filesystem::read_symlink("/proc/self/exe").replace_filename("hone-worker")) {}

void Runner::load(std::string library) {
  library_ = std::move(library);
  libraryLoaded_ = false;
  if (storedBytes_ > std::min(kMostStoredBytes, memoryBytes_ / 8) || buffers_.size() > kMostBuffers)
    restart();
}

void Runner::restart() {
  earlierLoad_ = workerLoad();
  worker_.reset();
  libraryLoaded_ = false;
  buffers_.clear();
  storedBytes_ = 0;
}

WorkerLoad Runner::workerLoad() const {
  double running = 0;
  double waiting = 0;
  if (worker_)
    std::ifstream(fmt::format("/proc/{}/schedstat", worker_->pid())) >> running >> waiting;
  return {earlierLoad_.running + running / 1e9, earlierLoad_.waiting + waiting / 1e9};
}

Process::Io Runner::awaitReply(protocol::Reply& reply, Clock::time_point deadline) {
  constexpr double kPatience = 0.05;
  // One byte first, so that giving up on a slice loses nothing.
  char* bytes = reinterpret_cast<char*>(&reply);
  for (;;) {
    if (mustStop_ && mustStop_()) {
      restart();
      throw Stopped();
    }
    const Process::Io io =
        worker_->receive(bytes, 1, std::min(deadline, secondsFromNow(kPatience)));
    if (io == Process::Io::Done)
      return worker_->receive(bytes + 1, sizeof reply - 1, secondsFromNow(kTransferSeconds));
    if (io == Process::Io::Closed || Clock::now() >= deadline) return io;
  }
}

std::string Runner::exchange(Command command, int64_t buffer, std::string_view payload,
                             double timeout) {
  if (!worker_) {
    worker_ = std::make_unique<Process>(std::vector{program_, std::to_string(memoryBytes_)},
                                        Process::Stderr::Inherit);
  }
  const protocol::Request request{command, buffer, payload.size()};
  const Clock::time_point deadline = secondsFromNow(timeout);
  protocol::Reply reply;
  std::string bytes;
  Process::Io io =
      worker_->send({reinterpret_cast<const char*>(&request), sizeof request}, deadline);
  if (io == Process::Io::Done) io = worker_->send(payload, deadline);
  if (io == Process::Io::Done) io = awaitReply(reply, deadline);
  if (io == Process::Io::Done) {
    bytes.resize(reply.size);
    io = worker_->receive(bytes.data(), bytes.size(), secondsFromNow(kTransferSeconds));
  }
  if (io == Process::Io::Done && reply.status == protocol::Status::Done) return bytes;

  const std::string ending = io == Process::Io::Closed ? worker_->wait() : "";
  restart();
  if (io == Process::Io::Closed)
    throw KernelFailure(Outcome::Crashed,
                        "the worker ended: " + (ending.empty() ? "without a reply" : ending));
  if (io == Process::Io::TimedOut)
    throw KernelFailure(Outcome::TimedOut, fmt::format("no result in {:.3g} s", timeout));
  if (reply.status == protocol::Status::Overran)
    throw KernelFailure(Outcome::Wrong, "it wrote outside its buffers");
  if (reply.status == protocol::Status::OutOfMemory)
    bytes = fmt::format("it needs more than the worker's cap of {} MiB", memoryBytes_ >> 20);
  throw KernelFailure(Outcome::Rejected, bytes);
}

std::string Runner::prepare(const RunnableKernel& kernel, int runs) {
  if (!libraryLoaded_) exchange(Command::Load, 0, library_, kTransferSeconds);
  libraryLoaded_ = true;
  std::string words = fmt::format("{} {} {} {} {}", kernel.threads, kernel.code.sharedBytes,
                                  kernel.code.privateBytes, runs, kernel.arguments.size());
  for (const RunArgument& argument : kernel.arguments) {
    if (!buffers_.contains(argument.key)) {
      const int64_t buffer = count(buffers_) + 1;
      const Tensor tensor = argument.make();
      const bool isOutput = &argument == &kernel.arguments.back();
      exchange(isOutput ? Command::StoreOutput : Command::StoreInput, buffer, tensor.bytes(),
               kTransferSeconds);
      buffers_[argument.key] = buffer;
      storedBytes_ += tensor.type().bytes();
    }
    words += fmt::format(" {} {:d}", buffers_.at(argument.key), argument.cold);
  }
  words += fmt::format(" {}", kernel.code.phases.size());
  for (const auto& [symbol, jobs] : kernel.code.phases)
    words += fmt::format(" {} {}", symbol, jobs);
  return words;
}

std::string Runner::check(const RunnableKernel& kernel, double timeout) {
  return exchange(Command::Check, 0, prepare(kernel, 1), timeout);
}

std::vector<double> Runner::time(const RunnableKernel& kernel, int runs, double timeout) {
  const std::string bytes = exchange(Command::Time, 0, prepare(kernel, runs), timeout);
  std::vector<double> seconds(bytes.size() / sizeof(double));
  std::memcpy(seconds.data(), bytes.data(), seconds.size() * sizeof(double));
  return seconds;
}

}  // namespace hone
