#include "compiler/support/process.h"

#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "compiler/support/error.h"
#include "compiler/support/files.h"

namespace hone {
namespace {

/// Repeats `transfer(done)`, a non-blocking send or receive, until `size` bytes have moved.
template <class Transfer>
Process::Io transferAll(pollfd channel, size_t size, Clock::time_point deadline,
                        Transfer transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = transfer(done);
    if (moved > 0) {
      done += static_cast<size_t>(moved);
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return Process::Io::Closed;
    const double secondsLeft = -secondsSince(deadline);
    if (secondsLeft <= 0) return Process::Io::TimedOut;
    poll(&channel, 1, static_cast<int>(std::min(secondsLeft, 60.0) * 1000) + 1);
  }
  return Process::Io::Done;
}

}  // namespace

Process::Process(const std::vector<std::string>& command, Stderr errors,
                 const std::string& folder) {
  // A socket rather than pipes, because only a socket can be written without risking SIGPIPE.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start {}: {}", command[0], systemError());
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (errors == Stderr::Capture) posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  if (!folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  // In its own process group, the child does not see the terminal's Ctrl-C as a failure.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<char*> words(command.size() + 1, nullptr);
  std::ranges::transform(command, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  const int status = posix_spawnp(&pid_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (status != 0) {
    close(ends[0]);
    fail("cannot start {}: {}; check that it is installed", command[0], std::strerror(status));
  }
  socket_ = ends[0];
}

Process::~Process() {
  close(socket_);
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Process::Io Process::send(std::string_view bytes, Clock::time_point deadline) {
  return transferAll({socket_, POLLOUT, 0}, bytes.size(), deadline, [&](size_t done) {
    return ::send(socket_, bytes.data() + done, bytes.size() - done, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

Process::Io Process::receive(void* bytes, size_t size, Clock::time_point deadline) {
  return transferAll({socket_, POLLIN, 0}, size, deadline, [&](size_t done) {
    return recv(socket_, static_cast<char*>(bytes) + done, size - done, MSG_DONTWAIT);
  });
}

std::string Process::receiveUntilClosed() {
  std::string text;
  std::array<char, 4096> chunk{};
  for (;;) {
    const ssize_t size = read(socket_, chunk.data(), chunk.size());
    if (size > 0) {
      text.append(chunk.data(), static_cast<size_t>(size));
    } else if (size == 0 || errno != EINTR) {
      return text;
    }
  }
}

std::string Process::wait() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = -1;
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exit status {}", WEXITSTATUS(status));
}

void runProgram(const std::vector<std::string>& command, const std::string& folder) {
  Process process(command, Process::Stderr::Capture, folder);
  const std::string output = process.receiveUntilClosed();
  const std::string failure = process.wait();
  require(failure.empty(), "{} failed ({}):\n{}", command[0], failure, output);
}

int usableCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace hone
