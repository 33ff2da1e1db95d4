#include "compiler/frontend/tflite/tensors.h"

namespace hone {
namespace {

constexpr const char* kBadSparsity = "its sparse layout is damaged; convert the model again";

Shape indicesOf(tfl::IndexList kind, const void* list) {
  require(list != nullptr && kind != tfl::IndexList::NONE && kind <= tfl::IndexList::MAX,
          kBadSparsity);
  if (kind == tfl::IndexList::Int32List)
    return listOf(static_cast<const tfl::Int32List*>(list)->values());
  if (kind == tfl::IndexList::UInt16List)
    return listOf(static_cast<const tfl::UInt16List*>(list)->values());
  return listOf(static_cast<const tfl::UInt8List*>(list)->values());
}

/// Where each stored element lies in the dense tensor. The levels walk the axes in some order, and
/// then the insides of blocks. Each is dense, or lists the positions that hold anything.
Shape densePositions(const tfl::Sparsity& sparsity, const Shape& shape) {
  const Shape order = listOf(sparsity.order());
  const Shape blocked = listOf(sparsity.blocked_axes());
  require(sparsity.levels() != nullptr && sparsity.levels()->size() == order.size() &&
              std::ranges::is_permutation(order, axisRange(0, count(shape) + count(blocked))),
          kBadSparsity);
  Shape extents = shape;
  Shape strides;
  for (auto axis = shape.begin(); axis != shape.end(); ++axis)
    strides.push_back(elementCount({axis + 1, shape.end()}));
  for (const int64_t axis : blocked) {
    const int64_t block =
        sparsity.levels()->Get(inversePermutation(order)[extents.size()])->extent();
    require(axis >= 0 && axis < count(shape) && block > 0 && extents[axis] % block == 0,
            kBadSparsity);
    extents[axis] /= block;
    extents.push_back(block);
    strides.push_back(std::exchange(strides[axis], strides[axis] * block));
  }
  Shape positions{0};
  for (int depth = 0; depth < count(order); ++depth) {
    const tfl::SparseLevel& level = *sparsity.levels()->Get(depth);
    const int64_t extent = extents[order[depth]];
    const bool listed = level.compressed();
    const Shape indices =
        listed ? indicesOf(level.indices_type(), level.indices()) : axisRange(0, extent);
    const Shape segments = listed ? indicesOf(level.segments_type(), level.segments()) : Shape();
    require(
        !listed || (segments.size() == positions.size() + 1 && std::ranges::is_sorted(segments) &&
                    segments.front() >= 0 && segments.back() <= std::ssize(indices)),
        kBadSparsity);
    Shape finer;
    for (size_t parent = 0; parent < positions.size(); ++parent) {
      for (int64_t i = listed ? segments[parent] : 0; i < (listed ? segments[parent + 1] : extent);
           ++i) {
        require(indices[i] >= 0 && indices[i] < extent && std::ssize(finer) < elementCount(shape),
                kBadSparsity);
        finer.push_back(positions[parent] + indices[i] * strides[order[depth]]);
      }
    }
    positions = std::move(finer);
  }
  return positions;
}

Tensor readSparse(const tfl::Sparsity& sparsity, const TensorType& type, std::string_view bytes) {
  require(type.elements() <= kMostGeneratedElements,
          "a sparse tensor exceeds the limit of {} elements", kMostGeneratedElements);
  const Shape positions = densePositions(sparsity, type.shape);
  const size_t size = info(type.dtype).bytes;
  require(positions.size() * size == bytes.size(), kBadSparsity);
  Tensor tensor(type);
  for (size_t i = 0; i < positions.size(); ++i)
    bytes.copy(tensor.data<char>() + positions[i] * size, size, i * size);
  return tensor;
}

}  // namespace

DType tfliteDType(tfl::TensorType type) {
  if (type == tfl::TensorType::COMPLEX64) return DType::Int64;
  const std::string name = lowerCase(
      tfl::EnumNameTensorType(type == tfl::TensorType::INT4 ? tfl::TensorType::INT8 : type));
  const DTypeInfo* found = findDType(name);
  require(found != nullptr, ErrorKind::Unsupported,
          "elements of {} are not supported; convert the model to float32 or int8",
          name.empty() ? fmt::format("type {}", static_cast<int>(type)) : name);
  return found->dtype;
}

Quantization quantizationOf(const tfl::Tensor& tensor) {
  const tfl::Quantization* stored = tensor.quantization();
  const DType dtype = tfliteDType(tensor.type());
  if (stored == nullptr || !isNarrowInteger(dtype)) return {};
  require(stored->details_kind() == 0, "only quantization by tensor or by channel is supported");
  if (stored->scales() == nullptr) return {};
  Quantization result{{stored->scales()->begin(), stored->scales()->end()},
                      listOf(stored->zero_points()),
                      stored->axis()};
  if (result.scales == std::vector<float>{0}) return {.hasZeroScale = true};
  if (result.zeros.size() <= 1)
    result.zeros.assign(result.scales.size(), result.zeros.empty() ? 0 : result.zeros[0]);
  const auto isScale = [](float scale) { return scale >= 0 && std::isfinite(scale); };
  const auto isZero = [&](int64_t zero) {
    return zero >= lowestInteger(dtype) && zero <= highestInteger(dtype);
  };
  require(result.zeros.size() == result.scales.size() &&
              std::ranges::all_of(result.scales, isScale) &&
              std::ranges::all_of(result.zeros, isZero),
          "its scales or zero points are out of range; convert the model again");
  return result;
}

Tensor readTfliteTensor(const tfl::Tensor& tensor, std::string_view bytes) {
  const TensorType type{tfliteDType(tensor.type()), listOf(tensor.shape())};
  checkShape(type.shape);
  if (tensor.sparsity() != nullptr) return readSparse(*tensor.sparsity(), type, bytes);
  return tensor.type() == tfl::TensorType::INT4 ? Tensor::ofNibbles(type, bytes)
                                                : Tensor(type, bytes);
}

}  // namespace hone
