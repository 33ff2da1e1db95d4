#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

using Clock = std::chrono::steady_clock;

inline double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline Clock::time_point secondsFromNow(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

/// A child whose stdin and stdout are ours. It is started without a shell and killed with this.
class Process {
 public:
  enum class Io { Done, Closed, TimedOut };
  enum class Stderr { Inherit, Capture };

  Process(const std::vector<std::string>& command, Stderr errors, const std::string& folder = "");
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] Io send(std::string_view bytes, Clock::time_point deadline);
  [[nodiscard]] Io receive(void* bytes, size_t size, Clock::time_point deadline);
  std::string receiveUntilClosed();

  int pid() const { return pid_; }

  /// Waits for the end. Returns "" after a clean exit, else how it ended.
  std::string wait();

 private:
  int pid_ = -1;
  int socket_ = -1;
};

/// Runs `command` in `folder`, and fails with its output unless it succeeds.
void runProgram(const std::vector<std::string>& command, const std::string& folder);

/// The number of CPUs in this process's affinity mask.
int usableCores();

}  // namespace hone
