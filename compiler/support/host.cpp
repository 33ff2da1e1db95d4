#include "compiler/support/host.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <fstream>

namespace hone {
namespace {

/// Times come from shared files, so any value must print.
int64_t wholeSeconds(double seconds) {
  constexpr double kLatest = 1e11;
  return seconds > 0 ? static_cast<int64_t>(std::min(seconds, kLatest)) : 0;
}

}  // namespace

std::string hostName() {
  if (const char* given = std::getenv("HONE_HOST"); given != nullptr && *given != '\0')
    return given;
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

int64_t usableMemoryBytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    int64_t limit = 0;
    if (std::ifstream(path) >> limit && limit > 0) bytes = std::min(bytes, limit);
  }
  return bytes;
}

double unixTime() {
  const std::chrono::duration<double, std::milli> now =
      std::chrono::system_clock::now().time_since_epoch();
  return std::floor(now.count()) / 1e3;
}

std::string printTime(double unixTime) {
  const std::time_t time = wholeSeconds(unixTime);
  std::tm local{};
  localtime_r(&time, &local);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &local)};
}

std::string printDuration(double seconds) {
  const int64_t whole = wholeSeconds(seconds + 0.5);
  if (whole < 120) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace hone
