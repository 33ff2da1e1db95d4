#include "extract/tasks.h"

#include <set>

#include "compiler/driver/build.h"
#include "compiler/passes/passes.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

PassContext linking(bool on) {
  return PassContext({fmt::format("relay.FuseOps.link_params={}", on)});
}

Graph threeLayers() {
  TestGraph g;
  NodeId x = g.input({1, 6, 6, 4});
  for (int layer = 0; layer < 2; ++layer) x = g.op("relu", {g.conv(x, 4, 3)});
  return g.returning(g.conv(x, 4, 3));
}

TEST(Tasks, EqualLayersAreOneTaskWithTheirCount) {
  for (const bool link : {false, true}) {
    const std::vector<Task> tasks = extractTasks(threeLayers(), linking(link));
    ASSERT_EQ(tasks.size(), 2);
    EXPECT_EQ(tasks[0].weight, 2);
    EXPECT_EQ(tasks[1].weight, 1);
    EXPECT_EQ(tasks[1].workload.flops, 2 * (6 * 6 * 4) * (3 * 3 * 4));
    EXPECT_NE(tasks[0].workload.key, tasks[1].workload.key);
    EXPECT_EQ(tasks[0].workload.anchorKey, tasks[1].workload.anchorKey);
  }
}

TEST(Tasks, AKeyCoversShapesAndLinkingButNoWeights) {
  const auto workload = [](const Graph& graph, bool link) {
    return extractTasks(graph, linking(link))[0].workload;
  };
  const Workload plain = workload(denseLayer(2, 3, 4, 1), false);
  const Workload linked = workload(denseLayer(2, 3, 4, 1), true);
  EXPECT_EQ(workload(denseLayer(2, 3, 4, 2), false).key, plain.key);
  EXPECT_EQ(workload(denseLayer(2, 3, 4, 2), true).key, linked.key);
  EXPECT_NE(workload(denseLayer(2, 5, 4, 1), false).key, plain.key);
  EXPECT_NE(linked.key, plain.key);
  EXPECT_EQ(linked.structureKey, plain.structureKey);
}

TEST(Tasks, ExtractionSeesTheFunctionsThatAreBuilt) {
  std::map<bool, std::set<std::string>> built;
  for (const bool link : {false, true}) {
    std::set<std::string> extracted;
    for (const Task& task : extractTasks(threeLayers(), linking(link)))
      extracted.insert(task.workload.key);
    const auto note = [&](const Graph& function, const Target&) {
      built[link].insert(stableHash(canonicalText(function, TextDetail::Linking)));
      return Trace();
    };
    buildModel({hostTarget(), linking(link), {prepare(threeLayers(), linking(link))}}, note, {});
    EXPECT_EQ(built[link], extracted);
  }
  ASSERT_EQ(built[true].size(), 2);
  for (const std::string& text : built[true]) EXPECT_FALSE(built[false].contains(text)) << text;
}

}  // namespace
}  // namespace hone::test
