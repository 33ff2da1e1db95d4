#include "tuner/worker/kernel_host.h"

#include <sys/time.h>

#include <cmath>
#include <cstring>

#include "tuner/worker/stream.h"

namespace hone::worker {
namespace {

using protocol::Command;
using protocol::Status;

constexpr int kNanByte = 0xff;

/// SIGALRM ends the process unless this is called again in time, with 0.
void setTimeLimit(double seconds) {
  const auto microseconds = static_cast<int64_t>(std::ceil(seconds * 1e6));
  const itimerval timer{{}, {microseconds / 1000000, microseconds % 1000000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace

void KernelHost::serve(const protocol::Request& request) {
  switch (request.command) {
    case Command::TellLoad:
      return reply(Status::Done, load_.text());
    case Command::Load:
      library_.emplace(readRest());
      return reply(Status::Done);
    case Command::Check:
      return check(prepare(readRest()), request.seconds);
    case Command::Time:
      return time(prepare(readRest()), request.seconds);
    default:
      return store(request);
  }
}

void KernelHost::store(const protocol::Request& request) {
  buffers_.erase(request.number);
  GuardedBuffer& buffer =
      buffers_.try_emplace(request.number, request.size, request.number).first->second;
  readExactly(buffer.data(), request.size);
  if (request.command == Command::StoreInput) {
    buffer.makeReadOnly();
  } else {
    initialOutputs_[request.number] = buffer.bytes();
  }
  reply(Status::Done);
}

void KernelHost::reserve(int threads, size_t sharedBytes, size_t privateBytes) {
  if (!shared_ || shared_->bytes().size() < sharedBytes)
    shared_ = std::make_unique<GuardedBuffer>(sharedBytes, 0);
  if (team_ && threads == threads_ && privateBytes <= privateBytes_) return;
  threads_ = threads;
  privateBytes_ = privateBytes;
  team_.reset(hone_form_team(threads, privateBytes));
  if (!team_) throw std::bad_alloc();
}

KernelHost::Call KernelHost::prepare(const std::string& description) {
  if (!library_) throw std::runtime_error("no library is loaded");
  std::istringstream words(description);
  Call call;
  const int threads = nextWord<int>(words);
  call.sharedBytes = nextWord<size_t>(words);
  reserve(threads, call.sharedBytes, nextWord<size_t>(words));
  call.runs = nextWord<int>(words);
  for (int left = nextWord<int>(words); left > 0; --left) {
    const auto number = nextWord<int64_t>(words);
    if (initialOutputs_.contains(number)) call.output = number;
    const GuardedBuffer& buffer = buffers_.at(number);
    call.args.push_back(buffer.data());
    if (nextWord<bool>(words)) call.cold.push_back(&buffer);
  }
  for (int left = nextWord<int>(words); left > 0; --left) {
    const auto function = library_->find<hone_job_function>(nextWord<std::string>(words));
    call.phases.push_back({function, nextWord<int64_t>(words)});
  }
  return call;
}

void KernelHost::run(const Call& call) const {
  for (const hone_phase& phase : call.phases)
    hone_run_phase(team_.get(), &phase, call.args.data(), shared_->data());
}

/// Leaves nothing of an earlier candidate's work for a broken one to pass off as its own.
void KernelHost::check(const Call& call, double limit) {
  const GuardedBuffer& output = buffers_.at(call.output);
  const std::string& initial = initialOutputs_.at(call.output);
  std::memcpy(output.data(), initial.data(), initial.size());
  std::memset(shared_->data(), kNanByte, call.sharedBytes);
  const hone_phase spoil{[](void* const* size, char*, char* own, int64_t) {
                           std::memset(own, kNanByte, *static_cast<size_t*>(*size));
                         },
                         threads_};
  void* size = &privateBytes_;
  hone_run_phase(team_.get(), &spoil, &size, nullptr);
  setTimeLimit(limit);
  run(call);
  setTimeLimit(0);
  if (!output.guardsAreIntact() || !shared_->guardsAreIntact()) return reply(Status::Overran);
  reply(Status::Done, output.bytes());
}

/// In a model, the threads are still spinning from the kernel before.
void KernelHost::wakeThreads() const {
  if (threads_ == 1) return;
  const hone_phase linger{[](void* const*, char*, char*, int64_t) {
                            for (const double end = hone_seconds() + 60e-6; hone_seconds() < end;) {
                            }
                          },
                          int64_t{2} * threads_};
  hone_run_phase(team_.get(), &linger, nullptr, nullptr);
}

void KernelHost::time(const Call& call, double limit) {
  std::vector<double> seconds(call.runs);
  setTimeLimit(limit);
  load_.start();
  for (double& sample : seconds) {
    for (const GuardedBuffer* buffer : call.cold) buffer->flush();
    wakeThreads();
    const double start = hone_seconds();
    run(call);
    sample = hone_seconds() - start;
  }
  load_.stop();
  setTimeLimit(0);
  reply(Status::Done, bytesOf(seconds));
}

}  // namespace hone::worker
