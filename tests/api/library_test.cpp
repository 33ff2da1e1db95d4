// hone.h as a program sees it: through the shared library alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hone/hone.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <optional>

namespace {

namespace fs = std::filesystem;
using hone::ErrorKind;
using testing::ElementsAre;

const fs::path kModels = fs::path(HONE_FIXTURES) / "release-0.2/models";

class Library : public testing::Test {
 protected:
  Library() {
    EXPECT_NE(mkdtemp(folder.data()), nullptr);
    setenv("HONE_CACHE_DIR", (folder + "/cache").c_str(), 1);
  }
  ~Library() override { fs::remove_all(folder); }

  hone::Model squaresOfUpToFour() const {
    std::ofstream(folder + "/squares.relay") << R"(#[hone-ir 1]
dim n0 = 1..4 'n'
graph {
  %0: float32[n0] = input 'x'
  %1: float32[n0] = mul(%0, %0)
  output 'y' [n0] = %1
}
)";
    return hone::load(folder + "/squares.relay");
  }

  std::string folder = fs::temp_directory_path() / "hone-test-XXXXXX";
};

std::optional<ErrorKind> kindOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const hone::Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

TEST_F(Library, GeneratesUntilAStopToken) {
  // The logits after a token are highest for the next number.
  std::ofstream(folder + "/counter.relay") << R"(#[hone-ir 1]
dim n0 = 1..8 'n'
graph {
  %0: int64[n0] = input 'tokens'
  %1: float32[n0] = cast(%0, to=[1])
  %2: float32[n0,1] = reshape(%1, shape=[n0,1])
  %3: int64[] = scalar -1
  %4: int64[16] = iota(%3, shape=[16], start=[0])
  %5: float32[16] = cast(%4, to=[1])
  %6: float32[n0,16] = sub(%2, %5)
  %7: float32[n0,16] = abs(%6)
  %8: float32[] = scalar -1
  %9: float32[n0,16] = mul(%7, %8)
  output 'logits' [n0,16] = %9
}
)";
  const hone::Module module = hone::compile(hone::load(folder + "/counter.relay"));
  const std::array<int64_t, 2> prompt{9, 2};
  const hone::Generation generation = module.generate(prompt, {.stopTokens = {6}});
  std::vector<int64_t> text;
  while (const std::optional<int64_t> token = generation.next()) text.push_back(*token);
  EXPECT_THAT(text, ElementsAre(3, 4, 5));
  EXPECT_EQ(kindOf([&] { module.generate(std::vector<int64_t>(9)); }), ErrorKind::BadShape);
}

TEST_F(Library, TunesMergesCompilesSavesAndRuns) {
  const hone::Model model = squaresOfUpToFour();
  const hone::BuildOptions build{.target = "llvm -num-cores=1"};
  const std::vector<hone::Task> tasks = hone::extractTasks(model, build);
  EXPECT_THAT(tasks.at(0).name(), testing::StartsWith("mul "));
  EXPECT_THAT(tasks[0].target(), testing::EndsWith("-num-cores=1"));

  const hone::Database tuned(folder + "/tuned.db");
  hone::Progress last;
  int polls = 0;
  const auto note = [&](const hone::Progress& now) { last = now; };
  hone::tuneTasks(tasks, tuned,
                  {.trials = std::ssize(tasks), .onProgress = note, .useBudget = true},
                  {.poll = [&] { ++polls; }});
  EXPECT_GT(polls, 0);
  EXPECT_EQ(last.trials, std::ssize(tasks));
  const hone::Database merged(folder + "/merged.db");
  EXPECT_EQ(merged.merge({tuned}), last.trials);
  EXPECT_EQ(merged.recordCount(), last.trials);

  hone::compile(model, build, {.databases = {merged}, .requireTuned = true, .moduleName = "net"})
      .save(folder + "/net.tar");
  const hone::Module module = hone::loadModule(folder + "/net.tar");
  EXPECT_THAT(module.inputs().at(0).shape, ElementsAre(-1));
  const std::array<float, 3> x{2, -3, 4};
  std::array<float, 3> y{};
  const std::array<const void*, 1> inputs{x.data()};
  const std::array<void*, 1> outputs{y.data()};
  EXPECT_EQ(module.runShaped({{3}}, inputs, outputs), hone::Shapes({{3}}));
  EXPECT_THAT(y, ElementsAre(4, 9, 16));
}

TEST_F(Library, AnEngineRunsAnyShapeTunesAndSaves) {
  const hone::Engine engine =
      hone::openEngine(kModels / "image.onnx", {.database = folder + "/t.db"});
  const hone::Port input = engine.inputs().at(0);
  const std::vector<float> image(4096, 1);
  const std::array<const void*, 1> inputs{image.data()};
  const auto shapeWith = [&](int64_t side) {
    std::vector<int64_t> shape = input.shape;
    std::ranges::replace(shape, -1, side);
    return shape;
  };
  const auto sumOf = [&](const hone::Engine& runner, int64_t side) {
    const hone::Array output = runner.run({shapeWith(side)}, inputs).at(0);
    const auto* values = static_cast<const float*>(output.data.get());
    const int64_t size =
        std::reduce(output.shape.begin(), output.shape.end(), 1, std::multiplies());
    return std::reduce(values, values + size);
  };
  const hone::Module fixed = hone::compile(
      hone::load(kModels / "image.onnx", {.inputShapes = {{input.name, shapeWith(6)}}}));
  fixed.save(folder + "/fixed.tar");
  const auto isRight = testing::FloatNear(sumOf(hone::openEngine(folder + "/fixed.tar"), 6), 1e-2);

  EXPECT_THAT(sumOf(engine, 6), isRight);
  engine.wait();
  EXPECT_THAT(sumOf(engine, 6), isRight);
  hone::tuneTasks(engine.tasksFor({{shapeWith(6)}}), engine.database(), {.trials = 2});
  engine.applyRecords();
  engine.save(folder + "/saved.tar");
  EXPECT_THAT(sumOf(hone::openEngine(folder + "/saved.tar"), 6), isRight);
  EXPECT_EQ(kindOf([&] { engine.run({{1}}, inputs); }), ErrorKind::BadShape);
}

TEST_F(Library, LoadTakesShapesRangesAndState) {
  const auto shapeOf = [](const hone::LoadOptions& options) {
    return hone::compile(hone::load(kModels / "image.onnx", options)).outputs().at(0).shape;
  };
  EXPECT_THAT(shapeOf({.inputShapes = {{"x", {1, 16, 5, 7}}}}), ElementsAre(1, 16, 5, 7));
  EXPECT_THAT(shapeOf({.dims = {{"height", {4, 9}}, {"width", {3, 3}}}}),
              ElementsAre(1, 16, -1, 3));
  const hone::Model decoder =
      hone::load(kModels / "decoder.onnx",
                 {.dims = {{"new", {1, 1}}, {"past", {0, 4}}}, .state = {"present.*=past.*"}});
  EXPECT_EQ(hone::compile(decoder).inputs().size(), 1);
}

TEST_F(Library, ErrorsHaveKinds) {
  const hone::Model model = squaresOfUpToFour();
  const hone::Database database(folder + "/tuning.db");
  EXPECT_EQ(kindOf([&] { hone::load(folder + "/missing.onnx"); }), ErrorKind::BadInput);
  EXPECT_EQ(kindOf([&] { hone::compile(model, {}, {.requireTuned = true}); }), ErrorKind::NotTuned);
  EXPECT_EQ(kindOf([&] { hone::compile(model, {}, {.maxError = 1e-2}); }), ErrorKind::NotTuned);
  EXPECT_EQ(
      kindOf([&] { hone::tuneTasks(hone::extractTasks(model), database, {.maxError = 1e-2}); }),
      ErrorKind::BadInput);
  EXPECT_EQ(kindOf([&] { hone::compile(model, {.crossCompiler = "false"}); }), ErrorKind::System);
  EXPECT_EQ(kindOf([&] { hone::compile(model).outputShapes({{5}}); }), ErrorKind::BadShape);
}

}  // namespace
