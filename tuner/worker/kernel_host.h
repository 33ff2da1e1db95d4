#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/runtime/pool.h"
#include "tuner/worker/guarded_buffer.h"
#include "tuner/worker/library.h"
#include "tuner/worker/load_meter.h"
#include "tuner/worker/protocol.h"

namespace hone::worker {

/// Checks and times candidate kernels.
class KernelHost {
 public:
  void serve(const protocol::Request& request);

 private:
  struct Call {
    int runs = 1;
    std::vector<void*> args;
    std::vector<const GuardedBuffer*> cold;
    int64_t output = 0;
    size_t sharedBytes = 0;
    std::vector<hone_phase> phases;
  };

  void store(const protocol::Request& request);
  void reserve(int threads, size_t sharedBytes, size_t privateBytes);
  Call prepare(const std::string& description);
  void run(const Call& call) const;
  void check(const Call& call, double limit);
  void wakeThreads() const;
  void time(const Call& call, double limit);

  std::map<int64_t, GuardedBuffer> buffers_;
  std::map<int64_t, std::string> initialOutputs_;
  std::optional<Library> library_;
  std::unique_ptr<GuardedBuffer> shared_;
  std::unique_ptr<hone_team, void (*)(hone_team*)> team_{nullptr, hone_disband_team};
  LoadMeter load_;
  int threads_ = 0;
  size_t privateBytes_ = 0;
};

}  // namespace hone::worker
