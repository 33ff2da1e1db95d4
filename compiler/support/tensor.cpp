#include "compiler/support/tensor.h"

#include <array>
#include <cstdlib>

#include "compiler/support/error.h"
#include "compiler/support/paged_storage.h"
#include "compiler/support/random.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::array<DTypeInfo, 12> kDTypes{{
    {DType::Float32, "float32", 'f', 4},
    {DType::Float64, "float64", 'f', 8},
    {DType::Float16, "float16", 'f', 2},
    {DType::UInt64, "uint64", 'u', 8},
    {DType::Int64, "int64", 'i', 8},
    {DType::Int32, "int32", 'i', 4},
    {DType::Int16, "int16", 'i', 2},
    {DType::Int8, "int8", 'i', 1},
    {DType::UInt32, "uint32", 'u', 4},
    {DType::UInt16, "uint16", 'u', 2},
    {DType::UInt8, "uint8", 'u', 1},
    {DType::Bool, "bool", 'b', 1},
}};

template <class Value>
Tensor generate(TensorType type, Value valueAt) {
  Tensor tensor(std::move(type));
  const int64_t elements = tensor.type().elements();
  withStorageType(tensor.type().dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < elements; ++i) tensor.data<T>()[i] = static_cast<T>(valueAt(i));
  });
  return tensor;
}

}  // namespace

std::span<const DTypeInfo> allDTypes() { return kDTypes; }

const DTypeInfo* findDType(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  return found == kDTypes.end() ? nullptr : found;
}

const DTypeInfo* findDType(int64_t number) {
  const auto* found = std::ranges::find(
      kDTypes, number, [](const DTypeInfo& type) { return static_cast<int64_t>(type.dtype); });
  return found == kDTypes.end() ? nullptr : found;
}

const DTypeInfo& info(DType dtype) {
  const DTypeInfo* found = findDType(static_cast<int64_t>(dtype));
  invariant(found != nullptr, "unknown element type");
  return *found;
}

double roundTo(DType dtype, double value) {
  if (dtype == DType::Float16) return Half(value);
  return dtype == DType::Float32 ? static_cast<float>(value) : value;
}

int64_t highestInteger(DType dtype) {
  const DTypeInfo& type = info(dtype);
  if (type.kind == 'b') return 1;
  return static_cast<int64_t>(UINT64_MAX >> (64 - 8 * type.bytes + (type.kind == 'i' ? 1 : 0)));
}

int64_t lowestInteger(DType dtype) {
  return info(dtype).kind == 'i' ? -highestInteger(dtype) - 1 : 0;
}

int64_t elementCount(const Shape& shape) {
  int64_t elements = 1;
  for (const int64_t extent : shape) elements *= extent;
  return elements;
}

void checkShape(const Shape& shape) {
  require(count(shape) <= kMaxRank, "a tensor has {} axes; the limit is {}", shape.size(),
          kMaxRank);
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", print(shape));
    if (extent > kMaxElements / elements) {
      fail("shape {} exceeds the limit of {} elements", print(shape), kMaxElements);
    }
    elements *= std::max<int64_t>(extent, 1);
  }
}

std::string print(const Shape& shape) { return "[" + join(shape, ",") + "]"; }

TensorType TensorType::of(DType dtype, Dims dims) {
  Shape shape = dims.capacities();
  return {dtype, std::move(shape), dims.varies() ? std::move(dims) : Dims()};
}

std::string print(const TensorType& type) {
  return std::string(info(type.dtype).name) +
         (type.varies() ? print(type.varying) : print(type.shape));
}

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  checkShape(type_.shape);
  storage_.reset(std::calloc(static_cast<size_t>(type_.bytes()) + 1, 1), std::free);
  if (!storage_) throw std::bad_alloc();
}

Tensor::Tensor(TensorType type, std::string_view bytes) {
  checkShape(type.shape);
  if (std::ssize(bytes) != type.bytes()) {
    fail("{} needs {} bytes, but {} are stored", print(type), type.bytes(), bytes.size());
  }
  *this = Tensor(std::move(type));
  std::ranges::copy(bytes, data<char>());
}

Tensor Tensor::ofFloats(Shape shape, const std::vector<float>& values) {
  invariant(elementCount(shape) == std::ssize(values), "values do not fill the tensor");
  return generate({DType::Float32, std::move(shape)}, [&](int64_t i) { return values[i]; });
}

Tensor Tensor::ofReals(TensorType type, const std::vector<double>& values) {
  invariant(isFloat(type.dtype) && type.elements() == std::ssize(values),
            "values do not fill the tensor");
  return generate(std::move(type), [&](int64_t i) { return values[i]; });
}

Tensor Tensor::ofIntegers(TensorType type, const std::vector<int64_t>& values) {
  invariant(type.elements() == std::ssize(values), "values do not fill the tensor");
  return generate(std::move(type), [&](int64_t i) { return values[i]; });
}

Tensor Tensor::random(TensorType type, Random& random, double low) {
  if (isFloat(type.dtype)) {
    return generate(std::move(type), [&](int64_t) { return low + (1 - low) * random.unit(); });
  }
  const int limit = type.dtype == DType::Bool ? 2 : info(type.dtype).bytes == 1 ? 256 : 8;
  return generate(std::move(type), [&](int64_t) { return random.below(limit); });
}

Tensor Tensor::ofNibbles(TensorType type, std::string_view bytes) {
  const int64_t elements = type.elements();
  require(std::ssize(bytes) == ceilDiv(elements, 2), "{} bytes do not hold {} int4 values",
          bytes.size(), elements);
  const int sign = type.dtype == DType::Int8 ? 8 : 0;
  Tensor tensor(std::move(type));
  for (int64_t i = 0; i < elements; ++i)
    tensor.data<int8_t>()[i] =
        static_cast<int8_t>((((bytes[i / 2] >> (i % 2 * 4)) & 0xf) ^ sign) - sign);
  return tensor;
}

Tensor Tensor::start(Shape shape) const {
  invariant(elementCount(shape) <= type_.elements(), "the start of a tensor exceeds it");
  Tensor part = *this;
  part.type_ = {type_.dtype, std::move(shape)};
  return part;
}

Tensor Tensor::pageable() const {
  Tensor kept = *this;
  kept.storage_ = hone::pageable(storage_, type_.bytes());
  return kept;
}

Tensor Tensor::reshaped(Shape shape) const {
  invariant(elementCount(shape) == type_.elements(), "a reshape changes the element count");
  Tensor view = *this;
  view.type_.shape = std::move(shape);
  return view;
}

double Tensor::real(int64_t position) const {
  return withStorageType(type_.dtype,
                         [&]<class T>(T) { return static_cast<double>(data<T>()[position]); });
}

int64_t Tensor::integer(int64_t position) const {
  invariant(!isFloat(type_.dtype), "a float tensor is read as integers");
  return withStorageType(type_.dtype,
                         [&]<class T>(T) { return static_cast<int64_t>(data<T>()[position]); });
}

std::vector<double> Tensor::reals() const {
  std::vector<double> values(type_.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = real(i);
  return values;
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(type_.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = integer(i);
  return values;
}

}  // namespace hone
