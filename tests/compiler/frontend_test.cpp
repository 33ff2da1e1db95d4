#include <gemmlowp/fixedpoint/fixedpoint.h>
#include <onnx/onnx_pb.h>

#include "compiler/frontend/onnx/fields.h"
#include "compiler/frontend/tflite/short_functions.h"
#include "tests/support/graphs.h"

namespace hone::test {
namespace {

using testing::ElementsAre;

template <int kIntegerBits>
void expectTheBitsOfGemmlowp() {
  Graph graph;
  Builder builder(graph);
  const Value all = builder.integers(axisRange(INT16_MIN, INT16_MAX + 1), DType::Int32);
  Shape tanhs;
  Shape logistics;
  for (const int64_t raw : all.tensor().integers()) {
    const auto x = gemmlowp::FixedPoint<int16_t, kIntegerBits>::FromRaw(static_cast<int16_t>(raw));
    tanhs.push_back(gemmlowp::tanh(x).raw());
    logistics.push_back(gemmlowp::logistic(x).raw());
  }
  EXPECT_TRUE(shortTanh(all, kIntegerBits).tensor().integers() == tanhs) << kIntegerBits;
  EXPECT_TRUE(shortLogistic(all, kIntegerBits).tensor().integers() == logistics) << kIntegerBits;
}

TEST(ShortFunctions, EqualGemmlowpsForEveryArgument) {
  [&]<int... kBits>(std::integer_sequence<int, kBits...>) {
    (expectTheBitsOfGemmlowp<kBits>(), ...);
  }(std::make_integer_sequence<int, 7>());
}

TEST(OnnxFields, ReadAlikeWhetherOrNotTheLibraryKnowsThem) {
  onnx::NodeProto known;
  known.set_name("label");
  known.add_attribute()->set_name("alpha");
  known.add_input("x");
  // This message has no fields with the numbers of a node's name and attributes.
  onnx::OperatorSetIdProto unknown;
  ASSERT_TRUE(unknown.ParseFromString(known.SerializeAsString()));
  for (const google::protobuf::Message* message :
       std::initializer_list<google::protobuf::Message*>{&known, &unknown}) {
    EXPECT_THAT(bytesOfField(*message, onnx::NodeProto::kNameFieldNumber), ElementsAre("label"));
    EXPECT_THAT(bytesOfField(*message, onnx::NodeProto::kAttributeFieldNumber),
                ElementsAre(known.attribute(0).SerializeAsString()));
    EXPECT_THAT(bytesOfField(*message, onnx::NodeProto::kOpTypeFieldNumber), ElementsAre());
  }
  EXPECT_THAT(bytesOfField(known, onnx::NodeProto::kInputFieldNumber), ElementsAre("x"));
}

}  // namespace
}  // namespace hone::test
