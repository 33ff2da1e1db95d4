#include "compiler/frontend/onnx/fields.h"

#include <google/protobuf/unknown_field_set.h>

namespace hone {

std::vector<std::string> bytesOfField(const google::protobuf::Message& message, int number) {
  using google::protobuf::FieldDescriptor;
  using google::protobuf::UnknownField;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const FieldDescriptor* known = message.GetDescriptor()->FindFieldByNumber(number);
  std::vector<std::string> values;
  if (known == nullptr) {
    const auto& unknown = reflection.GetUnknownFields(message);
    for (int i = 0; i < unknown.field_count(); ++i) {
      const UnknownField& field = unknown.field(i);
      if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
        values.emplace_back(field.length_delimited());
    }
    return values;
  }
  const bool holdsMessages = known->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
  if (known->is_repeated()) {
    for (int i = 0; i < reflection.FieldSize(message, known); ++i) {
      values.push_back(holdsMessages
                           ? reflection.GetRepeatedMessage(message, known, i).SerializeAsString()
                           : reflection.GetRepeatedString(message, known, i));
    }
  } else if (reflection.HasField(message, known)) {
    values.push_back(holdsMessages ? reflection.GetMessage(message, known).SerializeAsString()
                                   : reflection.GetString(message, known));
  }
  return values;
}

}  // namespace hone
