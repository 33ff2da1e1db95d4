#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/support/arithmetic.h"
#include "compiler/support/dim_text.h"
#include "compiler/support/half.h"

namespace hone {

class Random;

/// Numbered as in ONNX. Workload keys depend on the numbers.
enum class DType : uint8_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  char kind;  ///< As in NumPy: 'f', 'i', 'u' or 'b'.
  int bytes;
};

std::span<const DTypeInfo> allDTypes();
const DTypeInfo& info(DType dtype);
/// Null if no type has that name, or that number.
const DTypeInfo* findDType(std::string_view name);
const DTypeInfo* findDType(int64_t number);
inline bool isFloat(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float64 || dtype == DType::Float16;
}
/// Whether an int16 holds every value. Sums and products of such integers are int32.
inline bool isNarrowInteger(DType dtype) {
  return dtype == DType::Int8 || dtype == DType::UInt8 || dtype == DType::Int16;
}
/// The nearest value that a float of this type holds.
double roundTo(DType dtype, double value);
/// Here and in tensors and literals, a uint64 keeps its bits in an int64.
int64_t lowestInteger(DType dtype);
int64_t highestInteger(DType dtype);

/// Calls `action` with a zero of the C++ type that stores `dtype`.
template <class Action>
auto withStorageType(DType dtype, Action&& action) {
  switch (dtype) {
    case DType::Float32:
      return action(float{});
    case DType::Float16:
      return action(Half{});
    case DType::Float64:
      return action(double{});
    case DType::UInt64:
      return action(uint64_t{});
    case DType::Int8:
      return action(int8_t{});
    case DType::UInt16:
      return action(uint16_t{});
    case DType::Int16:
      return action(int16_t{});
    case DType::Int32:
      return action(int32_t{});
    case DType::Int64:
      return action(int64_t{});
    case DType::UInt32:
      return action(uint32_t{});
    default:
      return action(uint8_t{});
  }
}

constexpr int kMaxRank = 16;
constexpr int64_t kMaxElements = int64_t{1} << 32;

int64_t elementCount(const Shape& shape);

/// Fails on a negative extent, or on more than kMaxRank axes or kMaxElements elements.
void checkShape(const Shape& shape);

std::string print(const Shape& shape);

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;   ///< Of an axis that varies, its capacity.
  Dims varying;  ///< Empty unless some axis varies; then the extents of all.

  static TensorType of(DType dtype, Dims dims);
  bool varies() const { return !varying.empty(); }
  Dims dims() const { return varies() ? varying : Dims(shape); }
  Dim dim(int64_t axis) const { return varies() ? varying[axis] : shape[axis]; }
  TensorType as(DType other) const { return {other, shape, varying}; }
  TensorType at(const Point& point) const { return {dtype, dims().at(point)}; }

  int rank() const { return count(shape); }
  int64_t elements() const { return elementCount(shape); }
  int64_t bytes() const { return elements() * info(dtype).bytes; }
  bool operator==(const TensorType&) const = default;
};

std::string print(const TensorType& type);

/// Dense row-major values. Copies share the storage, so only its maker writes to it.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(TensorType type);  ///< Filled with zeros.
  Tensor(TensorType type, std::string_view bytes);

  static Tensor ofFloats(Shape shape, const std::vector<float>& values);
  static Tensor ofReals(TensorType type, const std::vector<double>& values);
  static Tensor ofIntegers(TensorType type, const std::vector<int64_t>& values);
  /// Of int8 or uint8, from two in each byte, the lower first.
  static Tensor ofNibbles(TensorType type, std::string_view bytes);

  /// Floats uniform in [low, 1), bytes over their whole range, and wider integers small and not
  /// negative, so that they serve as indices.
  static Tensor random(TensorType type, Random& random, double low = -1);

  const TensorType& type() const { return type_; }
  bool defined() const { return storage_ != nullptr; }
  std::string_view bytes() const { return {data<char>(), static_cast<size_t>(type_.bytes())}; }
  Tensor reshaped(Shape shape) const;
  /// As many of the first elements as `shape` holds, in the same storage.
  Tensor start(Shape shape) const;
  /// For values that are kept long and never written again; see paged_storage.h.
  Tensor pageable() const;

  template <class T>
  T* data() const {
    return static_cast<T*>(storage_.get());
  }

  double real(int64_t position) const;
  int64_t integer(int64_t position) const;
  std::vector<int64_t> integers() const;
  std::vector<double> reals() const;

 private:
  TensorType type_;
  std::shared_ptr<void> storage_;
};

}  // namespace hone
