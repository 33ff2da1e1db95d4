#include "compiler/runtime/pool.h"

#include <sched.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "compiler/support/machine.h"
#include "compiler/support/process.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using Team = std::unique_ptr<hone_team, void (*)(hone_team*)>;

Team makeTeam(int threads) { return {hone_form_team(threads, 64), hone_disband_team}; }

/// The kernel's state letter for each thread of this process but the caller's.
std::string otherThreadStates() {
  std::string states;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string line;
    std::getline(std::ifstream(thread.path() / "stat"), line);
    if (thread.path().filename() != std::to_string(gettid()) && !line.empty())
      states += line[line.rfind(')') + 2];
  }
  return states;
}

void countRuns(hone_team* team, std::vector<std::atomic<int>>& runs) {
  const hone_phase phase{[](void* const* args, char*, char*, int64_t job) {
                           ++static_cast<std::atomic<int>*>(args[0])[job];
                         },
                         count(runs)};
  void* argument = runs.data();
  hone_run_phase(team, &phase, &argument, nullptr);
}

TEST(Pool, RunsEveryJobOnce) {
  const Team team = makeTeam(4);
  for (int phase = 0; phase < 20000; ++phase) {
    std::vector<std::atomic<int>> runs(1 + phase % 37);
    countRuns(team.get(), runs);
    ASSERT_TRUE(std::ranges::all_of(runs, [](const std::atomic<int>& times) { return times == 1; }))
        << phase;
  }
}

TEST(Pool, StaysWithinTheAffinityMask) {
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  const size_t before = otherThreadStates().size();
  const Team wide = makeTeam(usableCores() + 5);
  const size_t withWide = otherThreadStates().size();
  EXPECT_EQ(withWide - before, usableCores() - 1);

  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  const Team narrow = makeTeam(8);
  EXPECT_EQ(otherThreadStates().size(), withWide);
  sched_setaffinity(0, sizeof all, &all);
}

TEST(Pool, SleepsWhenIdle) {
  if (usableCores() < 2) GTEST_SKIP() << "needs two cores";
  const Team team = makeTeam(2);
  std::vector<std::atomic<int>> runs(8);
  countRuns(team.get(), runs);
  const auto asleep = [] {
    return otherThreadStates().find_first_not_of('S') == std::string::npos;
  };
  for (int polls = 0; polls < 2000 && !asleep(); ++polls)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_TRUE(asleep());
  EXPECT_FALSE(otherThreadStates().empty());
}

}  // namespace
}  // namespace hone::test
