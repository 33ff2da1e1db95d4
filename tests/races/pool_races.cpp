// The thread pool under ThreadSanitizer, with more threads than most machines have cores.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "compiler/runtime/pool.h"
#include "compiler/runtime/quota.h"

namespace {

constexpr int kThreads = 16;

int usableCores = kThreads;
std::atomic<int64_t> queueVisits;

using Team = std::unique_ptr<hone_team, void (*)(hone_team*)>;

Team makeTeam(int threads = kThreads) {
  return {hone_form_team(threads, sizeof(int64_t)), hone_disband_team};
}

/// Each job reads what another wrote in the phase before. Only the pool orders these plain
/// accesses, and those of each thread's own scratch.
void rotate(hone_team* team, std::vector<int64_t>& values) {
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
  hone_run_phase(team, &phase, &argument, reinterpret_cast<char*>(rotated.data()));
  values = rotated;
}

void expectFullTurn(hone_team* team, int jobs, std::chrono::microseconds pause = {}) {
  std::vector<int64_t> start(jobs);
  std::iota(start.begin(), start.end(), 1);
  std::vector<int64_t> values = start;
  for (int phase = 0; phase < jobs; ++phase) {
    rotate(team, values);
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
  hone_run_phase(makeTeam().get(), &phase, &argument, nullptr);
  EXPECT_EQ(meeting.met, kThreads);
}

TEST(PoolRaces, APhaseSeesAllOfTheOneBefore) {
  const Team team = makeTeam();
  for (int jobs = 1; jobs <= 4 * kThreads; ++jobs) expectFullTurn(team.get(), jobs);
}

TEST(PoolRaces, ThreadsWakeAsTheyFallAsleep) {
  const Team team = makeTeam();
  for (int pause = 300; pause <= 1500; pause += 100)
    expectFullTurn(team.get(), kThreads + 3, std::chrono::microseconds(pause));
}

TEST(PoolRaces, TeamsFormAndDisbandSideBySide) {
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int jobs = 0; jobs < 12; ++jobs) expectFullTurn(makeTeam().get(), jobs);
    });
  }
}

/// Jobs that count how many of them run at once.
struct Crowd {
  void run(hone_team* team) {
    const hone_phase phase{[](void* const* args, char*, char*, int64_t) {
                             Crowd& self = *static_cast<Crowd*>(args[0]);
                             const int now = ++self.running;
                             for (int most = self.most; most < now;)
                               self.most.compare_exchange_weak(most, now);
                             std::this_thread::sleep_for(std::chrono::milliseconds(1));
                             --self.running;
                           },
                           int64_t{2} * kThreads};
    void* argument = this;
    hone_run_phase(team, &phase, &argument, nullptr);
  }

  std::atomic<int> running;
  std::atomic<int> most;
};

TEST(PoolRaces, CallersAndHelpersTogetherFitTheCores) {
  constexpr int kCallers = 4;
  Crowd settled{};
  std::latch allHaveBegun(kCallers);
  std::latch allHaveShared(kCallers);
  std::latch allAreDone(kCallers);
  std::vector<std::jthread> callers(kCallers);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      const Team team = makeTeam();
      for (std::latch* all : {&allHaveBegun, &allHaveShared}) {
        Crowd().run(team.get());
        all->arrive_and_wait();
      }
      for (int phase = 0; phase < 20; ++phase) settled.run(team.get());
      allAreDone.arrive_and_wait();
    });
  }
  callers.clear();
  EXPECT_LE(settled.most, kThreads);
  EXPECT_GT(settled.most, kThreads / 2);
}

/// The threads of this process that have given up the CPU, with how often.
std::map<std::string, std::string> sleepsOfHelpers() {
  std::map<std::string, std::string> sleeps;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("voluntary_ctxt_switches")) sleeps[thread.path()] = line;
    }
  }
  return sleeps;
}

std::map<std::string, std::string> awaitSleep() {
  for (auto before = sleepsOfHelpers();;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    const auto now = sleepsOfHelpers();
    const auto isSame = [&](const auto& thread) { return before[thread.first] == thread.second; };
    // This thread and the sanitizer's go on.
    if (std::ranges::count_if(now, isSame) + 2 >= std::ssize(now)) return now;
    before = now;
  }
}

TEST(PoolRaces, TheWorkOfAPhaseFollowsItsJobsAmongSixtyFourThreads) {
  constexpr int kCores = 64;
  usableCores = kCores;
  const Team team = makeTeam(kCores);
  usableCores = kThreads;
  for (const int jobs : {kCores, 2, 5, 16}) {
    auto before = awaitSleep();
    queueVisits = 0;
    expectFullTurn(team.get(), jobs);
    const auto hasWoken = [&](const auto& thread) { return before[thread.first] != thread.second; };
    EXPECT_LE(std::ranges::count_if(awaitSleep(), hasWoken), jobs + 1);
    // It has run as many phases as each has jobs. A queue is filled, drained, and seldom robbed.
    EXPECT_LE(queueVisits / jobs, 4 * jobs);
    EXPECT_GE(queueVisits / jobs, jobs);
  }
}

}  // namespace

extern "C" void countQueueVisit() { ++queueVisits; }

/// In place of the runtime's, which would limit the pool to the real cores.
extern "C" int hone_usable_cores() { return usableCores; }
