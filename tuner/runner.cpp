#include "tuner/runner.h"

#include <cstring>
#include <filesystem>

#include "compiler/support/error.h"

namespace hone {
namespace {

using protocol::Command;

constexpr double kTransferSeconds = 120;
constexpr int64_t kMostStoredBytes = int64_t{768} << 20;

}  // namespace

Runner::Runner(std::vector<std::string> command) : command_(std::move(command)) {
  if (command_.empty()) {
    command_.push_back(
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("hone-worker"));
  }
}

void Runner::load(std::string library) {
  library_ = std::move(library);
  libraryLoaded_ = false;
  if (storedBytes_ > kMostStoredBytes) restart();
}

void Runner::restart() {
  worker_.reset();
  libraryLoaded_ = false;
  buffers_.clear();
  storedBytes_ = 0;
}

std::string Runner::exchange(Command command, int64_t buffer, std::string_view payload,
                             double timeout) {
  if (!worker_) worker_ = std::make_unique<Process>(command_, Process::Stderr::Inherit);
  const protocol::Request request{command, buffer, payload.size()};
  const Clock::time_point deadline = secondsFromNow(timeout);
  protocol::Reply reply;
  std::string bytes;
  Process::Io io =
      worker_->send({reinterpret_cast<const char*>(&request), sizeof request}, deadline);
  if (io == Process::Io::Done) io = worker_->send(payload, deadline);
  if (io == Process::Io::Done) io = worker_->receive(&reply, sizeof reply, deadline);
  if (io == Process::Io::Done) {
    bytes.resize(reply.size);
    io = worker_->receive(bytes.data(), bytes.size(), secondsFromNow(kTransferSeconds));
  }
  if (io == Process::Io::Done && reply.status == protocol::Status::Done) return bytes;

  const std::string ending = io == Process::Io::Closed ? worker_->wait() : "";
  restart();
  if (io == Process::Io::Closed)
    throw KernelFailure(Outcome::Crashed, "the worker ended: " + ending);
  if (io == Process::Io::TimedOut)
    throw KernelFailure(Outcome::TimedOut, fmt::format("no result in {:.3g} s", timeout));
  if (reply.status == protocol::Status::Overran)
    throw KernelFailure(Outcome::Wrong, "it wrote outside its buffers");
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
