// hone-worker runs kernels and packages for hone, on hone's machine or another. It does so in a
// child, and reports that child's end itself: across ssh, a crash would look like a lost
// connection.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "compiler/runtime/cpu_features.h"
#include "compiler/support/machine.h"
#include "tuner/worker/kernel_host.h"
#include "tuner/worker/model_host.h"
#include "tuner/worker/stream.h"

namespace hone::worker {
namespace {

using protocol::Command;
using protocol::Status;

#if defined(__x86_64__)
constexpr const char* kArchitecture = "x86_64";
#else
constexpr const char* kArchitecture = "aarch64";
#endif

std::string describeMachine() {
  std::ostringstream lines;
  lines << hostName() << '\n' << kArchitecture << '\n';
  lines << usableCores() << '\n' << usableMemoryBytes() << '\n';
  for (int feature = 0; hone_feature_name(feature) != nullptr; ++feature) {
    if (hone_enable_feature(feature) != 0) lines << hone_feature_name(feature) << ' ';
  }
  lines << '\n' << processorModel();
  return lines.str();
}

void limitMemory([[maybe_unused]] rlim_t bytes) {
#ifndef __SANITIZE_ADDRESS__  // Its shadow memory would count.
  rlimit data{};
  getrlimit(RLIMIT_DATA, &data);
  data.rlim_cur = std::min(data.rlim_cur, bytes);
  setrlimit(RLIMIT_DATA, &data);
#endif
}

void serve(const protocol::Request& request, KernelHost& kernels, ModelHost& model) {
  switch (request.command) {
    case Command::Describe:
      return reply(Status::Done, describeMachine());
    case Command::LimitMemory:
      limitMemory(request.number);
      return reply(Status::Done);

    default:
      return request.command < Command::LoadModel ? kernels.serve(request) : model.serve(request);
  }
}

[[noreturn]] void work() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit noCoreFiles{0, 0};
  setrlimit(RLIMIT_CORE, &noCoreFiles);
  // If the machine runs out of memory after all, this is the process to lose.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  KernelHost kernels;
  ModelHost model;
  greet();
  for (;;) {
    const protocol::Request request = nextRequest();
    try {
      serve(request, kernels, model);
    } catch (const std::bad_alloc&) {
      reply(Status::OutOfMemory);
    } catch (const std::exception& error) {
      reply(Status::Failed, error.what());
    }
  }
}

/// `lifeline` closes when the child ends.
void supervise(pid_t child, int lifeline) {
  std::array<pollfd, 2> ends{{{lifeline, POLLIN, 0}, {STDIN_FILENO, POLLRDHUP, 0}}};
  while (poll(ends.data(), ends.size(), -1) < 0 && errno == EINTR) {
  }
  const bool isDeserted = ends[1].revents != 0;
  if (isDeserted) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (isDeserted) return;
  if (WIFEXITED(status)) {
    if (WEXITSTATUS(status) != 0)
      reply(Status::Crashed, "exit status " + std::to_string(WEXITSTATUS(status)));
    return;
  }
  const int signal = WTERMSIG(status);
  if (signal == SIGHUP || signal == SIGINT || signal == SIGTERM || signal == SIGPIPE) return;
  reply(signal == SIGALRM   ? Status::TimedOut
        : signal == SIGKILL ? Status::Killed
                            : Status::Crashed,
        strsignal(signal));
}

/// Whoever started the worker may have ignored or blocked them.
void restoreSignals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int signal : {SIGALRM, SIGCHLD}) std::signal(signal, SIG_DFL);
}

}  // namespace
}  // namespace hone::worker

int main(int argc, char**) {
  if (argc != 1 || isatty(STDIN_FILENO) != 0) {
    std::fputs(
        "hone-worker takes no arguments and no terminal. hone starts it, as with\n"
        "  hone tune MODEL -o DB --runner \"ssh HOST hone-worker\"\n",
        stderr);
    return 2;
  }
  hone::worker::restoreSignals();
  std::array<int, 2> lifeline{};
  const pid_t child = pipe(lifeline.data()) == 0 ? fork() : -1;
  if (child < 0) {
    std::perror("hone-worker");
    return 4;
  }
  if (child == 0) hone::worker::work();
  close(lifeline[1]);
  hone::worker::supervise(child, lifeline[0]);
}
