#include "tuner/device/device.h"

#include <gmock/gmock.h>

#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "tuner/device/runner.h"

namespace hone::test {
namespace {

using testing::HasSubstr;

const Device kRaspberryPi5{"pi",
                           "aarch64",
                           4,
                           int64_t{8} << 30,
                           {"neon", "dotprod", "fullfp16"},
                           "CPU implementer\t: 0x41\nCPU part\t: 0xd0b\n"};
const Device kOldServer{"old",
                        "x86_64",
                        8,
                        int64_t{8} << 30,
                        {"sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx"},
                        "model\t\t: 0\n"};

Target arm(const std::string& attributes) {
  return parseTarget("llvm -mtriple=aarch64-linux-gnu " + attributes);
}

TEST(Device, TheWorkerDescribesThisMachineAsHoneSeesIt) {
  const Device told = Runner().device();
  const Device seen = thisMachine();
  EXPECT_EQ(std::tie(told.host, told.architecture, told.cores, told.features, told.model),
            std::tie(seen.host, seen.architecture, seen.cores, seen.features, seen.model));
}

TEST(Device, TheSuggestedTargetSuitsIt) {
  EXPECT_EQ(targetTextFor(kRaspberryPi5),
            "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76 -num-cores=4");
  EXPECT_EQ(targetTextFor(kOldServer),
            "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v2 -mattr=+avx -num-cores=8");
  EXPECT_TRUE(parseTarget(targetTextFor(thisMachine())).isSameAs(parseTarget("llvm")));
}

TEST(Device, EachDifferenceFromTheTargetIsNamed) {
  EXPECT_EQ(whyUnlike(kRaspberryPi5, arm("-mcpu=cortex-a76 -num-cores=4")), "");
  EXPECT_EQ(whyUnlike(kRaspberryPi5, arm("-mcpu=generic -num-cores=1")), "");
  EXPECT_THAT(whyCannotTime(kRaspberryPi5, arm("-mcpu=cortex-a76 -num-cores=5")),
              HasSubstr("only 4"));
  EXPECT_EQ(whyCannotTime(kOldServer, arm("-mcpu=generic")), "it is x86_64, not aarch64");
  const Target older = arm("-mcpu=cortex-a53 -num-cores=4");
  EXPECT_EQ(whyCannotTime(kRaspberryPi5, older), "");
  EXPECT_EQ(whyUnlike(kRaspberryPi5, older), "its processor is cortex-a76, not cortex-a53");
  EXPECT_EQ(whyCannotTime(kOldServer, parseTarget("llvm -mtriple=x86_64-linux-gnu -mcpu=haswell")),
            "its CPU lacks avx2");
}

TEST(Device, ATargetTakenFromThisMachineDoesNotPassForAnothersWithTheSameFeatures) {
  Device twin = thisMachine();
  twin.model = "another";
  EXPECT_THAT(whyCannotTime(twin, parseTarget("llvm")), HasSubstr("took from the tuning machine"));
  EXPECT_EQ(whyCannotTime(thisMachine(), parseTarget("llvm")), "");
}

TEST(WorkerConnection, ACommandThatStopsWorkingIsGivenUpWithoutBlamingAKernel) {
  const TempFolder folder;
  const std::string command = "mkdir once 2>/dev/null && exec '" + ownFolder() + "/hone-worker'";
  WorkerConnection connection(
      {.command = "cd '" + folder.path() + "' && " + command, .reconnectSeconds = 0.1});
  connection.device();
  connection.close();
  EXPECT_THAT(
      [&] { connection.persist([&] { connection.exchange(protocol::Command::Describe); }); },
      testing::ThrowsMessage<WorkerUnreachable>(HasSubstr("has not come back")));
}

}  // namespace
}  // namespace hone::test
