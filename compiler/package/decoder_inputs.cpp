#include "compiler/package/decoder_inputs.h"

#include <cstring>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

Tensor withElements(const TensorType& type, const Shape& values) {
  if (!isFloat(type.dtype)) return Tensor::ofIntegers(type, values);
  return Tensor::ofReals(type, {values.begin(), values.end()});
}

Tensor columnsBetween(const Tensor& whole, int64_t first, int64_t end) {
  TensorType type = whole.type();
  const int64_t length = std::exchange(type.shape.back(), end - first);
  const int64_t bytes = info(type.dtype).bytes;
  Tensor part(type);
  for (int64_t row = 0; row < whole.type().elements() / length; ++row) {
    std::memcpy(part.data<char>() + row * (end - first) * bytes,
                whole.data<char>() + (row * length + first) * bytes, (end - first) * bytes);
  }
  return part;
}

}  // namespace

DecoderInputs::DecoderInputs(std::vector<NamedType> inputs) : inputs_(std::move(inputs)) {
  for (const auto& [name, type] : inputs_) {
    const auto says = [lower = lowerCase(name)](std::string_view word) {
      return lower.find(word) != std::string::npos;
    };
    const bool areIds = type.dtype == DType::Int32 || type.dtype == DType::Int64;
    const Role role = says("mask") ? Role::Mask : says("pos") ? Role::Positions : Role::Tokens;
    const bool isKnown = role == Role::Mask || (areIds && (role == Role::Positions || tokens_ < 0));
    require(isKnown && (type.rank() == 1 || type.rank() == 2), ErrorKind::Unsupported,
            "input {} is neither the token ids nor their mask or their positions; tie a cache with "
            "--state, fix the input with --input-value, or call run",
            quote(name));
    if (role == Role::Tokens) tokens_ = count(roles_);
    roles_.push_back(role);
  }
  require(tokens_ >= 0, ErrorKind::Unsupported, "the model has no input of token ids; call run");
  const Dim length = inputs_[tokens_].type.dims().back();
  for (int i = 0; i < count(roles_); ++i) {
    if (roles_[i] == Role::Mask && inputs_[i].type.dims().back() == length)
      roles_[i] = Role::NewMask;
  }
}

int64_t DecoderInputs::longestText(const std::vector<Dimension>& dimensions, int64_t length) const {
  int64_t longest = kMaxElements;
  std::vector<Symbol> ofRun;
  for (const Dim& dim : inputs_[tokens_].type.dims()) dim.collect(ofRun);
  for (const auto& [name, symbol, isDataDependent] : dimensions) {
    if (!isDataDependent && !contains(ofRun, symbol))
      longest = std::min(longest, symbol.range.highest + length);
  }
  for (int i = 0; i < count(roles_); ++i) {
    if (roles_[i] == Role::Mask) longest = std::min(longest, inputs_[i].type.shape.back());
  }
  return longest;
}

Tensor DecoderInputs::derive(int input, const Shape& tokens, int64_t past) const {
  const TensorType& type = inputs_[input].type;
  const Role role = roles_[input];
  const int64_t end = past + tokens.back();
  Shape shape{tokens.back()};
  // A mask of fixed length has zeros where the cache is still empty.
  if (role == Role::Mask) shape = {type.dims().back().varies() ? end : type.shape.back()};
  if (type.rank() == 2) shape.insert(shape.begin(), elementCount(tokens) / tokens.back());
  Shape values(elementCount(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t column = i % shape.back();
    values[i] = role == Role::Positions ? past + column : column < end ? 1 : 0;
  }
  return withElements({type.dtype, shape}, values);
}

std::vector<Tensor> DecoderInputs::feed(std::span<const int64_t> tokens, int64_t past) const {
  const TensorType& type = inputs_[tokens_].type;
  Shape shape(type.rank(), 1);
  shape.back() = std::ssize(tokens);
  std::vector<Tensor> inputs;
  for (const Role role : roles_) {
    inputs.push_back(role == Role::Tokens
                         ? Tensor::ofIntegers({type.dtype, shape}, {tokens.begin(), tokens.end()})
                         : derive(count(inputs), shape, past));
  }
  return inputs;
}

void DecoderInputs::complete(std::vector<Tensor>& text) const {
  for (int i = 0; i < count(text); ++i) {
    if (!text[i].defined()) text[i] = derive(i, text[tokens_].type().shape, 0);
  }
}

bool DecoderInputs::startsText(const std::vector<Tensor>& inputs) const {
  const TensorType& tokens = inputs[tokens_].type();
  const auto fits = [&](const Tensor& input) {
    return !input.defined() ||
           (input.type().elements() > 0 && input.type().shape.back() == tokens.shape.back());
  };
  if (!std::ranges::all_of(inputs, fits)) return false;
  for (const Role telling : {Role::Mask, Role::Positions}) {
    for (int i = 0; i < count(inputs); ++i) {
      if (roles_[i] == telling && inputs[i].defined())
        return telling == Role::Mask || inputs[i].integer(0) == 0;
    }
  }
  return tokens.shape.back() > 1;
}

std::vector<Tensor> DecoderInputs::piece(const std::vector<Tensor>& text, int64_t first,
                                         int64_t end) const {
  std::vector<Tensor> inputs;
  for (const Role role : roles_)
    inputs.push_back(columnsBetween(text[inputs.size()], role == Role::Mask ? 0 : first, end));
  return inputs;
}

}  // namespace hone
