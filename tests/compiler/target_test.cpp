#include "compiler/passes/pass_context.h"
#include "compiler/support/files.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using testing::HasSubstr;

Target x86(const std::string& attributes) {
  return parseTarget("llvm -mtriple=x86_64-linux-gnu " + attributes);
}

std::string targetError(const std::string& text) {
  return errorOf([&] { parseTarget(text); });
}

TEST(Target, VectorsAndCachesFollowTheProcessor) {
  const auto vectors = [](const Target& target) {
    return std::pair(target.lanes, target.registers);
  };
  EXPECT_EQ(vectors(x86("-mcpu=nehalem")), std::pair(4, 16));
  EXPECT_EQ(vectors(x86("-mcpu=znver3")), std::pair(8, 16));
  EXPECT_EQ(vectors(x86("-mcpu=skylake-avx512")), std::pair(16, 32));
  EXPECT_EQ(vectors(x86("-mcpu=skylake-avx512 -mattr=-avx512f")), std::pair(8, 16));
  EXPECT_EQ(vectors(parseTarget("llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1")),
            std::pair(4, 32));
  EXPECT_EQ(x86("-mcpu=znver3").l2Bytes, 512 * 1024);
  EXPECT_EQ(x86("-mcpu=znver3 -l2-cache-bytes=1000").l2Bytes, 1000);
}

TEST(Target, SpellingsOfOneTargetAreEqual) {
  const std::string want = print(x86("-mcpu=haswell -mattr=-fma -num-cores=3"));
  const std::string json = R"({"kind": "llvm", "num-cores": 3, "mattr": ["+avx2", "-fma"],
                               "mcpu": "haswell", "mtriple": "x86_64-pc-linux-gnu"})";
  const TempFolder folder;
  writeFile(folder / "target.json", "\xef\xbb\xbf// a board\r\n" + json);
  EXPECT_EQ(print(parseTarget(json)), want);
  EXPECT_EQ(print(parseTarget(folder / "target.json")), want);
  EXPECT_THAT(want, HasSubstr("-mattr=-fma "));
  EXPECT_EQ(print(parseTarget(want)), want);
}

TEST(Target, MistakesSuggestTheNearestName) {
  EXPECT_THAT(targetError("llvm -mtriple=x86_64-linux-gnu -mcpu=zenver3"),
              HasSubstr("did you mean 'znver3'"));
  EXPECT_THAT(targetError("llvm -numcores=2"), HasSubstr("did you mean 'num-cores'"));
  EXPECT_THAT(targetError("llvm -mtriple=x86_64-linux-gnu -mattr=+avx512ff"),
              HasSubstr("did you mean 'avx512f'"));
  EXPECT_THAT(targetError("lvm"), HasSubstr("did you mean 'llvm'"));
  EXPECT_THAT(targetError("llvm -num-cores=two"), HasSubstr("positive integer, not 'two'"));
  EXPECT_THAT(targetError("llvm -mtriple=x86_64-linux-gnu -mcpu=i386"), HasSubstr("64-bit"));
  EXPECT_THAT(targetError(R"({"mcpu": "znver3"})"), HasSubstr("with a kind"));
}

TEST(PassContext, OptionsAreTyped) {
  const auto error = [](const std::vector<std::string>& settings) {
    return errorOf([&] { PassContext{settings}; });
  };
  EXPECT_EQ(PassContext()[kFuseMaxDepth], 256);
  EXPECT_EQ(PassContext({"relay.FuseOps.link_params=true"})[kFuseLinkParams], 1);
  EXPECT_THAT(error({"relay.FuseOps.linkparams=1"}),
              HasSubstr("did you mean 'relay.FuseOps.link_params'"));
  EXPECT_THAT(error({"relay.FuseOps.link_params=2"}), HasSubstr("takes 0, 1, true or false"));
  EXPECT_THAT(error({"relay.FuseOps.max_depth=0"}), HasSubstr("from 1 to 1024"));
  EXPECT_THAT(error({"relay.FuseOps.max_depth=1", "relay.FuseOps.max_depth=2"}),
              HasSubstr("two different values"));
}

}  // namespace
}  // namespace hone::test
