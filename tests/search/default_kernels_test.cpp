#include "compiler/codegen/object.h"
#include "compiler/support/text.h"
#include "extract/tasks.h"
#include "search/space.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

/// The hash of the kernels below under each version of the code generator. Add a row for a new
/// version, and never change one: records rank by the version that measured them.
const std::map<int, std::string> kHashOfVersion{
    {2, "4157ed8ba672db044bbcbc16c3e082a0"},
    {3, "1ea324546a77948e745dad1ae1d72c7f"},
};

/// It has a kernel for each rule that tiles, and for each algorithm that is a default.
Graph modelOfCommonKernels() {
  TestGraph g;
  const NodeId image = g.input({1, 28, 28, 32});
  g.addOutput("winograd", g.op("relu", {g.conv(image, 64, 3)}));
  g.addOutput("strided", g.conv(image, 48, 3, 2));
  g.addOutput("depthwise", g.conv(image, 32, 3, 1, 32));
  g.addOutput("mean", g.op("reduce_mean", {image}, {{"axes", {1, 2}}}));
  const NodeId rows = g.input({50, 128});
  g.addOutput("dense", g.op("gelu", {g.op("matmul", {rows, g.weights({128, 200})})}));
  const NodeId scores = g.op("matmul", {rows, g.input({128, 50})});
  const NodeId shares = g.op("softmax", {scores}, {{"axes", {1}}});
  g.addOutput("attention", g.op("matmul", {shares, g.input({50, 32})}));
  return g.returning(g.op("tanh", {g.input({1000})}));
}

TEST(DefaultKernels, ChangeOnlyWithTheVersionOfTheCodeGenerator) {
  std::string code;
  for (const char* precision : {"hone.precision=float32", "hone.precision=int8"}) {
    for (const Task& task : extractTasks(modelOfCommonKernels(), PassContext({precision}))) {
      for (const char* processor : {"-mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 -num-cores=2",
                                    "-mtriple=x86_64-linux-gnu -mcpu=cascadelake -num-cores=1",
                                    "-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1 -num-cores=1"}) {
        const Target target = parseTarget(fmt::format("llvm {}", processor));
        const Kernel kernel = SearchSpace(*task.function, target).defaultCandidate().kernel;
        code += print(kernel) + llvmTextOf(kernel, target);
      }
    }
  }
  EXPECT_THAT(kHashOfVersion, testing::Contains(testing::Pair(kCodegenVersion, stableHash(code))))
      << "The default kernels have changed. Raise kCodegenVersion, and add its row.";
}

}  // namespace
}  // namespace hone::test
