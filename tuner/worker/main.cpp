// hone-worker runs candidate kernels, so that their crashes and hangs are not hone's.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <vector>

#include "compiler/runtime/pool.h"
#include "tuner/worker/guarded_buffer.h"
#include "tuner/worker/protocol.h"

namespace hone {
namespace {

using protocol::Command;
using protocol::Status;

constexpr int kNanByte = 0xff;

/// What is left of the current request. It must be read even if the request fails.
uint64_t unreadBytes = 0;

void readExactly(void* bytes, size_t size) {
  unreadBytes -= std::min<uint64_t>(size, unreadBytes);
  if (size > 0 && std::fread(bytes, size, 1, stdin) != 1) _exit(0);
}

void reply(Status status, std::string_view bytes = {}) {
  for (std::array<char, 4096> chunk; unreadBytes > 0;)
    readExactly(chunk.data(), std::min<uint64_t>(chunk.size(), unreadBytes));
  const protocol::Reply header{status, bytes.size()};
  const bool sent = std::fwrite(&header, sizeof header, 1, stdout) == 1 &&
                    (bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stdout) == 1);
  if (!sent || std::fflush(stdout) != 0) _exit(0);
}

/// A shared library that lives in memory only.
class Library {
 public:
  explicit Library(const std::string& bytes) : file_(memfd_create("kernels", MFD_CLOEXEC)) {
    if (write(file_, bytes.data(), bytes.size()) == std::ssize(bytes)) {
      handle_ = dlopen(("/proc/self/fd/" + std::to_string(file_)).c_str(), RTLD_NOW);
    }
    if (handle_ != nullptr) return;
    const char* cause = dlerror();
    close(file_);
    throw std::runtime_error(cause != nullptr ? cause : "cannot write the library to memory");
  }
  ~Library() {
    dlclose(handle_);
    close(file_);
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  hone_job_function find(const std::string& symbol) const {
    void* address = dlsym(handle_, symbol.c_str());
    if (address == nullptr) throw std::runtime_error("no symbol " + symbol);
    return reinterpret_cast<hone_job_function>(address);
  }

 private:
  int file_;
  void* handle_ = nullptr;
};

class Worker {
 public:
  void serve(const protocol::Request& request) {
    unreadBytes = request.size;
    if (request.command == Command::StoreInput || request.command == Command::StoreOutput)
      return store(request);
    std::string payload(request.size, '\0');
    readExactly(payload.data(), payload.size());
    if (request.command == Command::Load) {
      library_.reset();
      library_ = std::make_unique<Library>(payload);
      return reply(Status::Done);
    }
    const Call call = prepare(payload);
    return request.command == Command::Check ? check(call) : time(call);
  }

 private:
  struct Call {
    int runs = 1;
    std::vector<void*> args;
    std::vector<const GuardedBuffer*> cold;
    int64_t output = 0;
    size_t sharedBytes = 0;
    std::vector<hone_phase> phases;
  };

  void store(const protocol::Request& request) {
    buffers_.erase(request.buffer);
    GuardedBuffer& buffer =
        buffers_.try_emplace(request.buffer, request.size, request.buffer).first->second;
    readExactly(buffer.data(), request.size);
    if (request.command == Command::StoreInput) {
      buffer.makeReadOnly();
    } else {
      initialOutputs_[request.buffer] = buffer.bytes();
    }
    reply(Status::Done);
  }

  void reserve(int threads, size_t sharedBytes, size_t privateBytes) {
    if (!shared_ || shared_->bytes().size() < sharedBytes)
      shared_ = std::make_unique<GuardedBuffer>(sharedBytes, 0);
    if (pool_ && threads == threads_ && privateBytes <= privateBytes_) return;
    threads_ = threads;
    privateBytes_ = privateBytes;
    pool_.reset(hone_pool_create(threads, privateBytes));
    if (!pool_) throw std::bad_alloc();
  }

  Call prepare(const std::string& description) {
    if (!library_) throw std::runtime_error("no library is loaded");
    std::istringstream words(description);
    const auto next = [&]<class T>(T value) {
      if (!(words >> value)) throw std::runtime_error("a kernel's description is cut short");
      return value;
    };
    Call call;
    const int threads = next(0);
    call.sharedBytes = next(size_t{});
    reserve(threads, call.sharedBytes, next(size_t{}));
    call.runs = next(0);
    for (int left = next(0); left > 0; --left) {
      call.output = next(int64_t{});
      const GuardedBuffer& buffer = buffers_.at(call.output);
      call.args.push_back(buffer.data());
      if (next(false)) call.cold.push_back(&buffer);
    }
    for (int left = next(0); left > 0; --left) {
      const hone_job_function function = library_->find(next(std::string()));
      call.phases.push_back({function, next(int64_t{})});
    }
    return call;
  }

  void run(const Call& call) const {
    for (const hone_phase& phase : call.phases)
      hone_pool_run(pool_.get(), &phase, call.args.data(), shared_->data());
  }

  /// Leaves nothing of an earlier candidate's work for a broken one to pass off as its own.
  void check(const Call& call) {
    const GuardedBuffer& output = buffers_.at(call.output);
    const std::string& initial = initialOutputs_.at(call.output);
    std::memcpy(output.data(), initial.data(), initial.size());
    std::memset(shared_->data(), kNanByte, call.sharedBytes);
    const hone_phase spoil{[](void* const* size, char*, char* own, int64_t) {
                             std::memset(own, kNanByte, *static_cast<size_t*>(*size));
                           },
                           threads_};
    void* size = &privateBytes_;
    hone_pool_run(pool_.get(), &spoil, &size, nullptr);
    run(call);
    if (!output.guardsAreIntact() || !shared_->guardsAreIntact()) return reply(Status::Overran);
    reply(Status::Done, output.bytes());
  }

  /// In a model, the threads are still spinning from the kernel before.
  void wakeThreads() const {
    if (threads_ == 1) return;
    const hone_phase linger{[](void* const*, char*, char*, int64_t) {
                              for (const double end = hone_seconds() + 60e-6;
                                   hone_seconds() < end;) {
                              }
                            },
                            int64_t{2} * threads_};
    hone_pool_run(pool_.get(), &linger, nullptr, nullptr);
  }

  void time(const Call& call) const {
    std::vector<double> seconds(call.runs);
    for (double& sample : seconds) {
      for (const GuardedBuffer* buffer : call.cold) buffer->flush();
      wakeThreads();
      const double start = hone_seconds();
      run(call);
      sample = hone_seconds() - start;
    }
    reply(Status::Done,
          {reinterpret_cast<const char*>(seconds.data()), seconds.size() * sizeof(double)});
  }

  std::map<int64_t, GuardedBuffer> buffers_;
  std::map<int64_t, std::string> initialOutputs_;
  std::unique_ptr<Library> library_;
  std::unique_ptr<GuardedBuffer> shared_;
  std::unique_ptr<hone_pool, void (*)(hone_pool*)> pool_{nullptr, hone_pool_destroy};
  int threads_ = 0;
  size_t privateBytes_ = 0;
};

void confine([[maybe_unused]] rlim_t memoryBytes) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit noCoreFiles{0, 0};
  setrlimit(RLIMIT_CORE, &noCoreFiles);
  // If the machine runs out of memory after all, this is the process to lose.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
#ifndef __SANITIZE_ADDRESS__  // Its shadow memory would count.
  rlimit data{};
  getrlimit(RLIMIT_DATA, &data);
  data.rlim_cur = std::min(data.rlim_cur, memoryBytes);
  setrlimit(RLIMIT_DATA, &data);
#endif
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  if (argc != 2 || isatty(STDIN_FILENO) != 0) {
    std::fputs("hone-worker is started by hone tune, not by hand\n", stderr);
    return 2;
  }
  hone::confine(std::strtoull(argv[1], nullptr, 10));
  hone::Worker worker;
  for (hone::protocol::Request request;;) {
    hone::readExactly(&request, sizeof request);
    try {
      worker.serve(request);
    } catch (const std::bad_alloc&) {
      hone::reply(hone::protocol::Status::OutOfMemory);
    } catch (const std::exception& error) {
      hone::reply(hone::protocol::Status::Failed, error.what());
    }
  }
}
