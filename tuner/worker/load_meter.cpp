#include "tuner/worker/load_meter.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "compiler/runtime/pool.h"

namespace hone::worker {

LoadMeter::LoadMeter() : file_(open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC)) {}

LoadMeter::~LoadMeter() { close(file_); }

void LoadMeter::add(int sign) {
  std::array<char, 128> line{};
  if (pread(file_, line.data(), line.size() - 1, 0) <= 0) return;
  // The file's own running time, its first number, moves only at the scheduler's ticks.
  char* second = nullptr;
  std::strtoll(line.data(), &second, 10);
  const int64_t waited = std::strtoll(second, nullptr, 10);
  sums_[0] += sign * (static_cast<int64_t>(hone_seconds() * 1e9) - waited);
  sums_[1] += sign * waited;
}

}  // namespace hone::worker
