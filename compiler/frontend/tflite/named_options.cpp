#include "compiler/frontend/tflite/named_options.h"

#include <flatbuffers/flexbuffers.h>

#include "compiler/support/error.h"

namespace hone {

NamedOptions::NamedOptions(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {
  require(flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size()) &&
              flexbuffers::GetRoot(bytes_).IsMap(),
          "its options are damaged; convert the model again");
}

double NamedOptions::real(const char* name, std::optional<double> fallback) const {
  const flexbuffers::Reference value = flexbuffers::GetRoot(bytes_).AsMap()[name];
  if (value.IsNumeric() || value.IsBool()) return value.AsDouble();
  if (!fallback) fail("its option {} is missing; convert the model again", name);
  return *fallback;
}

int64_t NamedOptions::positive(const char* name, std::optional<double> fallback) const {
  const double value = real(name, fallback);
  require(value >= 1 && value <= INT32_MAX, "its option {} is {}, but must be positive", name,
          value);
  return static_cast<int64_t>(value);
}

std::vector<int64_t> NamedOptions::integers(const char* name) const {
  const flexbuffers::TypedVector list = flexbuffers::GetRoot(bytes_).AsMap()[name].AsTypedVector();
  std::vector<int64_t> numbers(list.size());
  require(!numbers.empty(), "its option {} is missing; convert the model again", name);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = list[i].AsInt64();
  return numbers;
}

}  // namespace hone
