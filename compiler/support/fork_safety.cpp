#include "compiler/support/fork_safety.h"

#include <pthread.h>

namespace hone {
namespace {

std::mutex briefMutex;

[[maybe_unused]] const int kWatchesForks = pthread_atfork(
    [] { briefMutex.lock(); }, [] { briefMutex.unlock(); }, [] { briefMutex.unlock(); });

}  // namespace

std::unique_lock<std::mutex> lockBriefly() { return std::unique_lock(briefMutex); }

}  // namespace hone
