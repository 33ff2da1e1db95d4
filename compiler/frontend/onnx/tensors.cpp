#include "compiler/frontend/onnx/tensors.h"

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <fstream>

#include "compiler/frontend/model.h"
#include "compiler/frontend/onnx/narrow_floats.h"
#include "compiler/frontend/onnx/node.h"
#include "compiler/support/files.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

/// Types that older ONNX libraries lack.
enum NewType : uint8_t { kUInt4 = 21, kInt4 };

template <class Stored, class Field>
Tensor fromField(const TensorType& type, const Field& values) {
  require(values.size() == type.elements(), "{} needs {} values, but {} are stored", print(type),
          type.elements(), values.size());
  Tensor tensor(type);
  std::copy(values.begin(), values.end(), tensor.data<Stored>());
  return tensor;
}

Tensor readListed(const onnx::TensorProto& proto, const TensorType& type) {
  switch (type.dtype) {
    case DType::Float32:
      return fromField<float>(type, proto.float_data());
    case DType::Float64:
      return fromField<double>(type, proto.double_data());
    case DType::Int64:
      return fromField<int64_t>(type, proto.int64_data());
    case DType::UInt64:
      return fromField<uint64_t>(type, proto.uint64_data());
    case DType::UInt32:
      return fromField<uint32_t>(type, proto.uint64_data());
    case DType::Int32:
      return fromField<int32_t>(type, proto.int32_data());
    default:
      return info(type.dtype).bytes == 2 ? fromField<uint16_t>(type, proto.int32_data())
                                         : fromField<uint8_t>(type, proto.int32_data());
  }
}

bool isWithin(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

/// The folder into which a link leads, before any further link; empty for what is no link.
fs::path folderBehind(const fs::path& link) {
  if (!fs::is_symlink(link)) return {};
  return fs::weakly_canonical((link.parent_path() / fs::read_symlink(link)).parent_path());
}

}  // namespace

std::string locateDataFile(const std::string& modelPath, const std::string& location) {
  const fs::path relative(location);
  const auto refuse = [&] {
    fail("its data file {} is outside the model's folder; save the two together", quote(location));
  };
  if (relative.is_absolute() || contains(relative, "..") || contains(location, '\0')) refuse();
  const fs::path folder = fs::absolute(modelPath).parent_path();
  std::error_code problem;
  const fs::path file = fs::canonical(folder / relative, problem);
  require(!problem && fs::is_regular_file(file),
          "its data file {} is missing; put it beside the model", quote(location));
  // A download cache links the model and its data into one folder, and from there perhaps onwards.
  const fs::path cache = folderBehind(fs::absolute(modelPath));
  const bool isCached = isWithin(file, fs::weakly_canonical(modelPath).parent_path()) ||
                        (!cache.empty() && folderBehind(folder / relative) == cache);
  if (!isWithin(file, fs::canonical(folder)) && !isCached) refuse();
  return file;
}

Tensor OnnxTensorReader::readExternal(const onnx::TensorProto& proto, const TensorType& type) {
  std::map<std::string, std::string> fields{{"offset", "0"},
                                            {"length", std::to_string(type.bytes())}};
  for (const auto& field : proto.external_data()) fields[field.key()] = field.value();
  const auto copy = copies_.find(fields["location"]);
  require(copies_.empty() || copy != copies_.end(),
          "its data file {} is missing; put it beside the model", quote(fields["location"]));
  const std::string path =
      copies_.empty() ? locateDataFile(modelPath_, fields["location"]) : copy->second;
  const std::string name = quote(fields["location"]);
  if (!contains(dataFiles_, path)) dataFiles_.push_back(path);
  const int64_t offset = parseInteger(fields["offset"]).value_or(-1);
  require(offset >= 0 && parseInteger(fields["length"]) == type.bytes(),
          "its place in {} does not fit {}; export the model again", name, print(type));

  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "cannot open its data file {}: {}", name, systemError());
  std::string start(kGitLfsPrefix.size(), '\0');
  file.read(start.data(), std::ssize(start));
  require(start != kGitLfsPrefix, "its data file {} is a Git LFS pointer; run 'git lfs pull'",
          name);
  require(static_cast<int64_t>(fs::file_size(path)) - offset >= type.bytes(),
          "its data file {} is cut short; download or export it again", name);
  Tensor tensor(type);
  file.clear();
  if (!file.seekg(offset).read(tensor.data<char>(), type.bytes()))
    fail(ErrorKind::System, "cannot read {}: {}", name, systemError());
  return tensor;
}

bool holdsNibbles(const onnx::TensorProto& proto) {
  return proto.data_type() == kUInt4 || proto.data_type() == kInt4;
}

Tensor OnnxTensorReader::readStored(const onnx::TensorProto& proto, const TensorType& type) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return readExternal(proto, type);
  return proto.has_raw_data() ? Tensor(type, proto.raw_data()) : readListed(proto, type);
}

Tensor OnnxTensorReader::read(const onnx::TensorProto& proto) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (holdsNibbles(proto)) {
    checkShape(shape);
    const Tensor pairs = readStored(proto, {DType::UInt8, {ceilDiv(elementCount(shape), 2)}});
    return Tensor::ofNibbles({proto.data_type() == kInt4 ? DType::Int8 : DType::UInt8, shape},
                             pairs.bytes())
        .pageable();
  }
  const std::optional<DType> bits = bitsOfNarrowFloat(proto.data_type());
  const TensorType type{bits ? *bits : onnxDType(proto.data_type()), shape};
  checkShape(type.shape);
  Tensor tensor = readStored(proto, type);
  if (bits) return widenNarrowFloats(tensor, proto.data_type()).pageable();
  for (int64_t i = 0; type.dtype == DType::Bool && i < type.elements(); ++i)
    tensor.data<uint8_t>()[i] = tensor.integer(i) != 0 ? 1 : 0;
  return tensor.pageable();
}

}  // namespace hone
