#include "compiler/support/process.h"

#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/files.h"

namespace hone {
namespace {

/// Repeats `transfer`, a non-blocking send or receive, until no bytes are `left`.
template <class Byte, class Transfer>
Process::Io transferAll(pollfd channel, Byte*& at, size_t& left, Clock::time_point deadline,
                        Transfer transfer) {
  while (left > 0) {
    const ssize_t moved = transfer();
    if (moved > 0) {
      at += moved;
      left -= static_cast<size_t>(moved);
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return Process::Io::Closed;
    const double secondsLeft = -secondsSince(deadline);
    if (secondsLeft <= 0) return Process::Io::TimedOut;
    poll(&channel, 1, static_cast<int>(std::min(secondsLeft, 60.0) * 1000) + 1);
  }
  return Process::Io::Done;
}

std::string findOwnFolder() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&findOwnFolder), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const bool isLibrary = object != nullptr && *object->l_name != '\0';
  std::error_code unknown;
  return std::filesystem::canonical(isLibrary ? object->l_name : "/proc/self/exe", unknown)
      .parent_path();
}

/// Found at once, since a library's path may be relative to a folder that the program then leaves.
const std::string kOwnFolder = findOwnFolder();

std::string& hostPython() {
  static std::string program = "python3";
  return program;
}

}  // namespace

Process::Process(const std::vector<std::string>& command, Stderr errors, const std::string& folder,
                 Terminal terminal, const std::vector<int>& inherited) {
  // A socket rather than pipes, because only a socket can be written without risking SIGPIPE.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(ErrorKind::System, "cannot start {}: {}", command[0], systemError());
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (errors == Stderr::Capture) posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  for (const int descriptor : inherited)
    posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
  if (!folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  // In its own process group, the child does not see the terminal's Ctrl-C as a failure.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (terminal == Terminal::Detached) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<char*> words(command.size() + 1, nullptr);
  std::ranges::transform(command, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  const int status = posix_spawnp(&pid_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (status != 0) {
    close(ends[0]);
    fail(ErrorKind::System, "cannot start {}: {}; check that it is installed", command[0],
         std::strerror(status));
  }
  socket_ = ends[0];
}

Process::~Process() {
  close(socket_);
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Process::Io Process::sendSome(std::string_view& bytes, Clock::time_point deadline) {
  const char* at = bytes.data();
  size_t left = bytes.size();
  const Io io = transferAll({socket_, POLLOUT, 0}, at, left, deadline,
                            [&] { return send(socket_, at, left, MSG_DONTWAIT | MSG_NOSIGNAL); });
  bytes = {at, left};
  return io;
}

Process::Io Process::receiveSome(char*& bytes, size_t& size, Clock::time_point deadline) {
  return transferAll({socket_, POLLIN, 0}, bytes, size, deadline,
                     [&] { return recv(socket_, bytes, size, MSG_DONTWAIT); });
}

bool Process::awaitOutput(Clock::time_point deadline) const {
  pollfd channel{socket_, POLLIN, 0};
  return poll(&channel, 1, static_cast<int>(std::max(-secondsSince(deadline), 0.0) * 1000) + 1) > 0;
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

std::string Process::finish(double seconds) {
  shutdown(socket_, SHUT_WR);
  siginfo_t ending{};
  for (const Clock::time_point deadline = secondsFromNow(seconds); Clock::now() < deadline;
       usleep(1000)) {
    if (waitid(P_PID, pid_, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0)
      return wait();
  }
  kill(pid_, SIGKILL);
  return wait();
}

void runProgram(const std::vector<std::string>& command, const std::string& folder) {
  Process process(command, Process::Stderr::Capture, folder);
  const std::string output = process.receiveUntilClosed();
  const std::string failure = process.wait();
  require(failure.empty(), ErrorKind::System, "{} failed ({}):\n{}", command[0], failure, output);
}

std::string pythonProgram() {
  const char* given = std::getenv("HONE_PYTHON");
  return given != nullptr && *given != '\0' ? given : hostPython();
}

void setHostPython(std::string program) { hostPython() = std::move(program); }

std::string ownFolder() { return kOwnFolder; }

std::string ownProgram(const std::string& name) {
  for (const char* way : {"/", "/bin/", "/../bin/", "/../../bin/"}) {
    std::string path = fmt::format("{}{}{}", kOwnFolder, way, name);
    if (access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path)) return path;
  }
  return kOwnFolder + "/" + name;
}

}  // namespace hone
