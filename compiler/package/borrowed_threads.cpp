#include "compiler/package/borrowed_threads.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

namespace hone {
namespace {

thread_local const BorrowedThreads::ParallelFor* borrowedLoop = nullptr;

/// As in the pool, each seat takes neighbouring jobs first, and then what the others have left.
void runOnBorrowed(hone_team* team, const hone_phase& phase, void* const* args, char* shared) {
  struct alignas(64) Queue {
    std::atomic<int64_t> taken;
  };
  const auto seats = static_cast<int>(std::min<int64_t>(hone_team_size(team), phase.jobs));
  std::vector<Queue> queues(seats);
  (*borrowedLoop)(seats, [&](int seat) {
    for (int i = 0; i < seats; ++i) {
      const int owner = (seat + i) % seats;
      const int64_t first = phase.jobs * owner / seats;
      const int64_t end = phase.jobs * (owner + 1) / seats;
      for (int64_t job = 0; (job = first + queues[owner].taken++) < end;)
        phase.run(args, shared, hone_seat_memory(team, seat), job);
    }
  });
}

void runPhaseOfProcess(hone_team* team, const hone_phase* phase, void* const* args, char* shared) {
  if (borrowedLoop != nullptr && phase->jobs > 1 && hone_team_size(team) > 1) {
    runOnBorrowed(team, *phase, args, shared);
  } else {
    hone_run_phase(team, phase, args, shared);
  }
}

}  // namespace

const hone_pool_functions kProcessPool{hone_form_team, hone_disband_team, runPhaseOfProcess,
                                       hone_rest_team};

BorrowedThreads::BorrowedThreads(ParallelFor parallelFor)
    : parallelFor_(std::move(parallelFor)), outer_(std::exchange(borrowedLoop, &parallelFor_)) {}

BorrowedThreads::~BorrowedThreads() { borrowedLoop = outer_; }

}  // namespace hone
