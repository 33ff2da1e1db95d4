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

  /// A child that shares the terminal can ask for a password there, and is sent its Ctrl-C.
  enum class Terminal { Detached, Shared };

  /// The child has the `inherited` descriptors under the same numbers.
  Process(const std::vector<std::string>& command, Stderr errors, const std::string& folder = "",
          Terminal terminal = Terminal::Detached, const std::vector<int>& inherited = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// These move what they can by `deadline`, and leave the rest in their arguments.
  [[nodiscard]] Io sendSome(std::string_view& bytes, Clock::time_point deadline);
  [[nodiscard]] Io receiveSome(char*& bytes, size_t& size, Clock::time_point deadline);
  std::string receiveUntilClosed();

  /// Whether there is something to receive, or the child has closed its end, by `deadline`.
  bool awaitOutput(Clock::time_point deadline) const;

  /// Waits for the end. Returns "" after a clean exit, else how it ended.
  std::string wait();

  /// Ends the child's input, gives it `seconds` to exit, and kills it if it has not. Returns as
  /// wait().
  std::string finish(double seconds);

 private:
  int pid_ = -1;
  int socket_ = -1;
};

/// Runs `command` in `folder`, and fails with its output unless it succeeds.
void runProgram(const std::vector<std::string>& command, const std::string& folder);

/// The Python that HONE_PYTHON names, or else the one that hone runs in, or else the usual one.
std::string pythonProgram();
/// Call it before any thread does.
void setHostPython(std::string program);

/// The folder of the program or shared library that holds this code.
std::string ownFolder();

/// One of hone's programs: beside this one, in the Python package, or in the bin of libhone's
/// prefix.
std::string ownProgram(const std::string& name);

}  // namespace hone
