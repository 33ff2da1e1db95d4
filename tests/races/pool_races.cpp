// The thread pool under ThreadSanitizer, with more threads than most machines have cores.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "compiler/runtime/pool.h"
#include "compiler/runtime/quota.h"

namespace {

constexpr int kThreads = 16;

using Pool = std::unique_ptr<hone_pool, void (*)(hone_pool*)>;

Pool makePool() { return {hone_pool_create(kThreads, sizeof(int64_t)), hone_pool_destroy}; }

/// Each job reads what another wrote in the phase before. Only the pool orders these plain
/// accesses, and those of each thread's own scratch.
void rotate(hone_pool* pool, std::vector<int64_t>& values) {
  std::vector<int64_t> rotated(values.size());
  const hone_phase phase{[](void* const* args, char* shared, char* own, int64_t job) {
                           const auto& from = *static_cast<std::vector<int64_t>*>(args[0]);
                           int64_t& scratch = *reinterpret_cast<int64_t*>(own);
                           scratch = from[(job + 1) % std::ssize(from)];
                           std::this_thread::yield();
                           reinterpret_cast<int64_t*>(shared)[job] += scratch;
                         },
                         std::ssize(values)};
  void* argument = &values;
  hone_pool_run(pool, &phase, &argument, reinterpret_cast<char*>(rotated.data()));
  values = rotated;
}

void expectFullTurn(hone_pool* pool, int jobs, std::chrono::microseconds pause = {}) {
  std::vector<int64_t> start(jobs);
  std::iota(start.begin(), start.end(), 1);
  std::vector<int64_t> values = start;
  for (int phase = 0; phase < jobs; ++phase) {
    rotate(pool, values);
    std::this_thread::sleep_for(pause);
  }
  EXPECT_EQ(values, start) << jobs;
}

TEST(PoolRaces, AllSixteenThreadsWorkAtOnce) {
  struct Meeting {
    std::atomic<int> arrived;
    std::atomic<int> met;
  } meeting{};
  const hone_phase phase{[](void* const* args, char*, char*, int64_t) {
                           Meeting& all = *static_cast<Meeting*>(args[0]);
                           const double deadline = hone_seconds() + 10;
                           for (++all.arrived; all.arrived < kThreads && hone_seconds() < deadline;)
                             std::this_thread::yield();
                           all.met += all.arrived == kThreads ? 1 : 0;
                         },
                         kThreads};
  void* argument = &meeting;
  hone_pool_run(makePool().get(), &phase, &argument, nullptr);
  EXPECT_EQ(meeting.met, kThreads);
}

TEST(PoolRaces, APhaseSeesAllOfTheOneBefore) {
  const Pool pool = makePool();
  for (int jobs = 1; jobs <= 4 * kThreads; ++jobs) expectFullTurn(pool.get(), jobs);
}

TEST(PoolRaces, ThreadsWakeAsTheyFallAsleep) {
  const Pool pool = makePool();
  for (int pause = 300; pause <= 1500; pause += 100)
    expectFullTurn(pool.get(), kThreads + 3, std::chrono::microseconds(pause));
}

TEST(PoolRaces, PoolsStartAndStopSideBySide) {
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int jobs = 0; jobs < 12; ++jobs) expectFullTurn(makePool().get(), jobs);
    });
  }
}

}  // namespace

/// In place of the runtime's, which would limit the pool to the real cores.
extern "C" int hone_usable_cores() { return kThreads; }
