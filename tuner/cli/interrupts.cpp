#include <unistd.h>

#include <atomic>
#include <csignal>

#include "tuner/cli/commands.h"

namespace hone::cli {
namespace {

std::atomic<int> interrupts = 0;

void onSignal(int signal) {
  constexpr std::string_view kMessage =
      "\nhone: error: stopped at once; finished rounds are stored\n";
  // A terminal that closes may send several.
  if (interrupts++ == 0 || signal == SIGHUP) return;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kReportedError);
}

}  // namespace

void catchInterrupts() {
  struct sigaction action{};
  action.sa_handler = onSignal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  struct sigaction hangUp{};
  sigaction(SIGHUP, nullptr, &hangUp);
  const bool isUnderNohup = hangUp.sa_handler == SIG_IGN;
  if (!isUnderNohup) sigaction(SIGHUP, &action, nullptr);
}

bool isInterrupted() { return interrupts > 0; }

}  // namespace hone::cli
