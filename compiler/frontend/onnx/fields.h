#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

namespace hone {

/// The encoded values of a field of strings or messages, whether or not the installed ONNX library
/// knows that field.
std::vector<std::string> bytesOfField(const google::protobuf::Message& message, int number);

}  // namespace hone
