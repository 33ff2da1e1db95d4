#include "tuner/measure/reference.h"

#include "compiler/loops/interpreter.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

constexpr int64_t kElements = 4000;

/// What a reference says of the right result of `op(x, weights...)` with `wrong` elements changed.
std::string verdict(const Graph& function, int wrong, const std::function<char(char)>& change) {
  const Program program = toProgram(function);
  Random random(1);
  const Tensor x = Tensor::random(program[program.operands()[0]].type, random);
  std::vector<Tensor> operands = operandsOf(function, {x});
  std::string output(interpret(program, operands).bytes());
  for (int i = 0; i < wrong; ++i) output[i] = change(output[i]);
  operands[0] = {};
  return Reference(program, "key", 1, operands).mismatch(output);
}

char next(char byte) { return static_cast<char>(byte ^ 1); }

TEST(Reference, IntegerArithmeticMustBeExactOnTheModelsOwnConstants) {
  TestGraph g;
  Random random(9);
  const NodeId x = g.input({kElements}, DType::Int8);
  const Graph function = g.returning(
      g.op("add", {x, g.addConstant(Tensor::random({DType::Int8, {kElements}}, random))}));
  EXPECT_EQ(verdict(function, 0, next), "");
  EXPECT_THAT(verdict(function, 1, next), testing::HasSubstr("element 0"));
}

TEST(Reference, AFewRoundedFloatsMayFallTheOtherWayButNoneStayUnwritten) {
  TestGraph g;
  const Graph function = g.returning(
      g.op("quantize", {g.input({kElements}), scalar(g, 0.01F), scalarOfType(g, DType::Int8, 3)}));
  EXPECT_EQ(verdict(function, 4, next), "");
  EXPECT_NE(verdict(function, 5, next), "");
  EXPECT_NE(verdict(function, 1, [](char byte) { return static_cast<char>(byte ^ 2); }), "");
  EXPECT_NE(verdict(function, 1, [](char byte) { return static_cast<char>(~byte); }), "");
}

}  // namespace
}  // namespace hone::test
