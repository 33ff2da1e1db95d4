#include "tuner/measure/reference.h"

#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "tests/support/graphs.h"
#include "tuner/measure/measurer.h"

namespace hone::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kElements = 4000;
constexpr uint64_t kSeed = 1;

/// The operands that a Reference draws.
std::vector<Tensor> drawnOperands(const Program& program) {
  Random random(kSeed);
  std::vector<Tensor> operands;
  for (const int id : program.operands())
    operands.push_back(Tensor::random(program[id].type, random));
  return operands;
}

TEST(Reference, IntegerArithmeticMustBeExactOnTheModelsOwnConstants) {
  TestGraph g;
  Random random(9);
  const Tensor constant = Tensor::random({DType::Int8, {kElements}}, random);
  const Program program = toProgram(
      g.returning(g.op("add", {g.input({kElements}, DType::Int8), g.addConstant(constant)})));
  std::vector<Tensor> operands = drawnOperands(program);
  std::vector<Tensor> constants(2);
  const int position = program[program.operands()[0]].source == Stage::Source::Constant ? 0 : 1;
  Random drawing(kSeed);
  operands[1 - position] = Tensor::random(constant.type(), drawing);
  operands[position] = constants[position] = constant;
  Reference reference(program, "key", kSeed, {constants});
  std::string output(interpret(program, operands).bytes());
  EXPECT_EQ(reference.mismatch(output), "");
  output[7] ^= 1;
  EXPECT_THAT(reference.mismatch(output), HasSubstr("element 7"));
}

TEST(Reference, OnlyAValueAtTheEdgeOfAStepMayFallTheOtherWay) {
  constexpr int64_t kMany = 200000;
  constexpr float kScale = 0.01F;
  TestGraph g;
  const Program program = toProgram(g.returning(
      g.op("quantize", {g.input({kMany}), scalar(g, kScale), scalarOfType(g, DType::Int8, 0)})));
  const std::vector<Tensor> operands = drawnOperands(program);
  const auto steps = [&](int64_t i) { return operands[0].real(i) / kScale; };
  const auto toEdge = [&](int64_t i) { return std::abs(steps(i) - std::floor(steps(i)) - 0.5); };
  const Shape elements = axisRange(0, kMany);
  Reference reference(program, "key", kSeed);
  const auto verdictOnFlipping = [&](int64_t i) {
    std::string output(interpret(program, operands).bytes());
    output[i] = static_cast<char>(2 * std::floor(steps(i)) + 1 - static_cast<int8_t>(output[i]));
    return reference.mismatch(output);
  };
  EXPECT_EQ(verdictOnFlipping(std::ranges::min(elements, {}, toEdge)), "");
  EXPECT_NE(verdictOnFlipping(std::ranges::max(elements, {}, toEdge)), "");
}

/// `finish(factor * x * w)`.
Graph magnified(const std::string& finish, float factor) {
  TestGraph g;
  const NodeId x = g.input({64, 256});
  const NodeId scaled =
      g.op("mul", {g.op("matmul", {x, g.weights({256, 256})}), scalar(g, factor)});
  return g.returning(finish == "less" ? g.op(finish, {scaled, scalar(g, 0)})
                                      : g.op(finish, {scaled}));
}

class Magnifier : public testing::TestWithParam<std::pair<std::string, float>> {};

TEST_P(Magnifier, ARightKernelPassesAndOneThatLacksATermDoesNot) {
  const SearchSpace space(toProgram(magnified(GetParam().first, GetParam().second)), hostTarget());
  std::vector<Candidate> candidates{space.defaultCandidate(), *space.replay({})};
  Program faulty = space.program();
  Stage& product = faulty[faulty.find("matmul")];
  product.body = guard({{Var{2, 256}, 0, 255}}, product.body, floatLiteral(0));
  candidates.push_back(*space.replay({}));
  candidates.back().kernel = SearchSpace(faulty, space.target()).replay({})->kernel;
  Runner runner;
  const std::vector<Trial> trials = Measurer(space, "key", runner, {}).measure(candidates);
  EXPECT_EQ(trials[0].detail + trials[1].detail, "");
  EXPECT_EQ(trials[2].outcome, Outcome::Wrong);
}

INSTANTIATE_TEST_SUITE_P(Reference, Magnifier,
                         testing::Values(std::pair("sin", 30.0F), std::pair("sin", 1e7F),
                                         std::pair("floor", 100.0F), std::pair("less", 1.0F)));

TEST(Reference, NarrowRowsAreJudgedByTheFloatsThatTheyStandFor) {
  TestGraph g;
  const Program program =
      toProgram(g.returning(g.op("narrow", {g.input({5, 40})}, {{"format", {3}}})));
  const Tensor right = interpret(program, drawnOperands(program));
  Reference reference(program, "key", kSeed);
  const auto verdictOn = [&](int64_t byte, int flipped) {
    std::string output(right.bytes());
    output[byte] = static_cast<char>(output[byte] ^ flipped);
    return reference.mismatch(output);
  };
  constexpr int64_t kScale = 64 + 40;
  EXPECT_EQ(verdictOn(3, 1), "");
  EXPECT_THAT(verdictOn(3, 8), HasSubstr("element 3 "));
  EXPECT_EQ(verdictOn(kScale, 1), "");
  EXPECT_THAT(verdictOn(kScale + 3, 1), HasSubstr("element 64 "));
}

TEST(Reference, OfALargeProgramAStandInCoversWhatTheSampleDoesNot) {
  TestGraph g;
  const Program program =
      toProgram(g.returning(g.op("relu", {g.conv(g.input({1, 40, 40, 16}), 32, 3)})));
  const Tensor right = interpret(program, drawnOperands(program));
  const int64_t middle = right.type().elements() / 2;
  const auto changed = [&](int64_t element, float value) {
    const Tensor copy(right.type(), right.bytes());
    copy.data<float>()[element] = value;
    return std::string(copy.bytes());
  };
  int tiles = 0;
  Reference reference(program, "key", kSeed, {.mostWork = 1, .beforeTile = [&] { ++tiles; }});
  EXPECT_EQ(tiles, 2);
  EXPECT_THAT(reference.mismatch(changed(0, 99)), HasSubstr("element 0 "));
  EXPECT_NE(reference.mismatch(changed(middle / 2, NAN)), "");
  // A fault of the stand-in's that the sample missed does not count against a right output.
  EXPECT_EQ(reference.mismatch(changed(middle, 99)), "");
  EXPECT_FALSE(reference.awaitsStandIn());
  EXPECT_EQ(reference.mismatch(right.bytes()), "");
  EXPECT_NE(reference.mismatch(changed(middle, 99)), "");
  EXPECT_NE(reference.mismatch(changed(middle * 3 / 2, 99)), "");
}

TEST(OutputTiles, TogetherGiveTheWholeOutput) {
  TestGraph conv;
  TestGraph norm;
  TestGraph lookup;
  const NodeId image = conv.conv(conv.input({2, 31, 29, 16}), 24, 3, 2);
  const NodeId left = norm.input({3, 50, 70});
  const NodeId product = norm.op("matmul", {left, norm.weights({70, 400})});
  const NodeId rows = lookup.op("exp", {lookup.input({8, 3000})});
  const NodeId joined = lookup.op("concat", {rows, lookup.op("relu", {rows})}, {{"axis", {1}}});
  const NodeId indices = lookup.input({500}, DType::Int32);
  for (const Graph& function :
       {conv.returning(conv.op("transpose", {image}, {{"order", {0, 3, 1, 2}}})),
        norm.returning(norm.op("softmax", {product}, {{"axes", {2}}})),
        lookup.returning(lookup.op("gather", {joined, indices}, {{"axis", {0}}}))}) {
    const Program program = toProgram(function);
    const std::vector<Tensor> operands = drawnOperands(program);
    const OutputTiles tiles(program);
    EXPECT_GT(tiles.size(), 2);
    std::string bytes;
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      EXPECT_EQ(tiles.firstElementOf(tile) * sizeof(float), bytes.size());
      bytes += interpret(tiles.programFor(tile), operands).bytes();
      EXPECT_EQ(tiles.tileOf(bytes.size() / sizeof(float) - 1), tile);
    }
    EXPECT_TRUE(bytes == interpret(program, operands).bytes());
  }
}

}  // namespace
}  // namespace hone::test
