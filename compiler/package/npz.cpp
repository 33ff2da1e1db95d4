#include "compiler/package/npz.h"

#include <cmath>
#include <cstring>
#include <functional>

#include "compiler/package/archive.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr size_t kLongestHeader = 1 << 16;

/// Gives up to that many further bytes.
using ByteSource = std::function<std::string(size_t)>;

enum class Floats : uint8_t { Exact, Rounded };

struct NpyHeader {
  char kind = 0;
  int bytes = 0;
  bool bigEndian = false;
  bool fortranOrder = false;
  Shape shape;
};

/// The text between `open` and `close` that follows `key` in the header's Python dictionary.
std::string fieldOf(const std::string& text, const std::string& key, char open, char close) {
  const size_t at = text.find("'" + key + "'");
  const size_t first = at == std::string::npos ? at : text.find(open, at + key.size() + 2);
  const size_t last = first == std::string::npos ? first : text.find(close, first + 1);
  require(last != std::string::npos, "its header has no {}; write it again with numpy.savez", key);
  return text.substr(first + 1, last - first - 1);
}

NpyHeader readHeader(const ByteSource& read) {
  const std::string start = read(kMagic.size() + 2);
  require(start.size() == kMagic.size() + 2 && start.starts_with(kMagic),
          "it is not a NumPy array");
  const std::string lengthBytes = read(start[kMagic.size()] == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  require(length <= kLongestHeader, "its header exceeds the limit of {} bytes", kLongestHeader);
  const std::string text = read(length);

  NpyHeader header;
  const std::string descr = fieldOf(text, "descr", '\'', '\'');
  if (descr.size() == 3) header = {descr[1], descr[2] - '0', descr[0] == '>'};
  const bool integral =
      (header.kind == 'i' || header.kind == 'u') && contains(std::string_view("1248"), descr[2]);
  require(integral || descr.ends_with("b1") || descr.ends_with("f2") || descr.ends_with("f4") ||
              descr.ends_with("f8"),
          "its type {} is not supported; convert it with astype()", quote(descr));
  header.fortranOrder =
      fieldOf(text + ",", "fortran_order", ':', ',').find("True") != std::string::npos;
  for (const std::string& extent : split(fieldOf(text, "shape", '(', ')'), ", L")) {
    header.shape.push_back(parseInteger(extent).value_or(-1));
  }
  return header;
}

/// A long double holds every 64-bit integer and every double exactly.
long double decode(const NpyHeader& header, const char* bytes) {
  const auto as = [&]<class T>(T value) {
    std::memcpy(static_cast<void*>(&value), bytes, sizeof value);
    return static_cast<long double>(value);
  };
  if (header.kind == 'f')
    return header.bytes == 2 ? as(Half{}) : header.bytes == 4 ? as(float{}) : as(double{});
  const bool isSigned = header.kind == 'i';
  switch (header.bytes) {
    case 1:
      return isSigned ? as(int8_t{}) : as(uint8_t{});
    case 2:
      return isSigned ? as(int16_t{}) : as(uint16_t{});
    case 4:
      return isSigned ? as(int32_t{}) : as(uint32_t{});
    default:
      return isSigned ? as(int64_t{}) : as(uint64_t{});
  }
}

bool fitsExactly(long double value, DType dtype) {
  if (isFloat(dtype))
    return std::isnan(value) || roundTo(dtype, static_cast<double>(value)) == value;
  return value == std::floor(value) && value >= static_cast<long double>(lowestInteger(dtype)) &&
         value <= static_cast<long double>(static_cast<uint64_t>(highestInteger(dtype)));
}

int64_t fortranPosition(int64_t rowMajor, const Shape& shape) {
  int64_t position = 0;
  for (int axis = count(shape) - 1; axis >= 0; --axis) {
    position = position * shape[axis] + rowMajor % shape[axis];
    rowMajor /= shape[axis];
  }
  return position;
}

Tensor readArray(const ByteSource& read, const TensorType& expected, Floats floats) {
  const NpyHeader header = readHeader(read);
  const auto suits = [](int64_t extent, const Dim& dim) { return dim.varies() || dim == extent; };
  require(std::ranges::equal(header.shape, expected.dims(), suits),
          "its shape is {}, but the model was compiled for {}", print(header.shape),
          print(expected.dims()));
  checkShape(header.shape);
  const TensorType type{expected.dtype, header.shape};
  const int64_t elements = type.elements();
  // Asking for one byte more makes the reader reach the end, and so verify the checksum.
  std::string bytes = read(elements * header.bytes + 1);
  require(std::ssize(bytes) == elements * header.bytes, "its data does not match its shape");
  for (auto at = bytes.begin(); header.bigEndian && at != bytes.end(); at += header.bytes) {
    std::reverse(at, at + header.bytes);
  }
  const DTypeInfo& wanted = info(type.dtype);
  if (header.kind == wanted.kind && header.bytes == wanted.bytes && !header.fortranOrder) {
    return {type, bytes};
  }
  Tensor tensor(type);
  withStorageType(type.dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < elements; ++i) {
      const int64_t position = header.fortranOrder ? fortranPosition(i, type.shape) : i;
      const long double value = decode(header, bytes.data() + position * header.bytes);
      require(
          (floats == Floats::Rounded && isFloat(type.dtype)) || fitsExactly(value, type.dtype),
          "the model takes {0}, which cannot hold its value {1}; convert it with astype(\"{0}\")",
          wanted.name, static_cast<double>(value));
      tensor.data<T>()[i] = static_cast<T>(value);
    }
  });
  return tensor;
}

std::string headerFor(const TensorType& type) {
  const DTypeInfo& element = info(type.dtype);
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 element.bytes == 1 ? '|' : '<', element.kind, element.bytes,
                                 join(type.shape, ", "), type.rank() == 1 ? "," : "");
  const int64_t prefix = std::ssize(kMagic) + 4;
  text.resize(roundUp(prefix + std::ssize(text) + 1, 64) - prefix, ' ');
  text.back() = '\n';
  const std::string versionAndLength{1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + versionAndLength + text;
}

std::string arrayNameIn(const ArchiveReader& archive) {
  const std::string name = archive.name();
  return name.substr(0, name.size() - (name.ends_with(kSuffix) ? kSuffix.size() : 0));
}

Tensor readMember(ArchiveReader& archive, const TensorType& expected, Floats floats) {
  return withContext("array " + quote(arrayNameIn(archive)), [&] {
    return readArray([&](size_t bytes) { return archive.read(bytes); }, expected, floats);
  });
}

Tensor readNpy(std::string_view rest, const TensorType& expected) {
  const auto read = [&](size_t bytes) {
    const std::string piece(rest.substr(0, bytes));
    rest.remove_prefix(piece.size());
    return piece;
  };
  return readArray(read, expected, Floats::Rounded);
}

}  // namespace

std::map<std::string, Tensor> readNpz(const std::string& path,
                                      const std::map<std::string, TensorType>& expected) {
  requireFile(path);
  std::vector<std::string> names;
  for (const auto& [name, type] : expected) names.push_back(name);
  return withContext(path, [&] {
    std::map<std::string, Tensor> arrays;
    for (ArchiveReader archive(path, ArchiveFormat::Zip); archive.next();) {
      const std::string name = arrayNameIn(archive);
      require(expected.contains(name), "the model has no input {}; {}", quote(name),
              suggestNearest(name, names));
      arrays[name] = readMember(archive, expected.at(name), Floats::Exact);
    }
    return arrays;
  });
}

std::map<std::string, Tensor> readSample(const std::string& path,
                                         const std::map<std::string, TensorType>& expected) {
  requireFile(path);
  return withContext(path, [&]() -> std::map<std::string, Tensor> {
    if (lowerCase(path).ends_with(kSuffix)) {
      require(count(expected) == 1,
              "the model has {} inputs; save them in one file, with numpy.savez(FILE, **inputs)",
              expected.size());
      return {{expected.begin()->first, readNpy(readFile(path), expected.begin()->second)}};
    }
    int members = 0;
    for (ArchiveReader archive(path, ArchiveFormat::Zip); archive.next();) ++members;
    std::map<std::string, Tensor> arrays;
    for (ArchiveReader archive(path, ArchiveFormat::Zip); archive.next();) {
      const auto input = members == 1 && count(expected) == 1 ? expected.begin()
                                                              : expected.find(arrayNameIn(archive));
      if (input != expected.end())
        arrays[input->first] = readMember(archive, input->second, Floats::Rounded);
    }
    for (const auto& [name, type] : expected)
      require(arrays.contains(name), "it lacks the input {}; save every input under its name",
              quote(name));
    return arrays;
  });
}

std::vector<std::string> arrayNamesIn(const std::string& path) {
  requireFile(path);
  std::vector<std::string> names;
  if (lowerCase(path).ends_with(kSuffix)) return names;
  withContext(path, [&] {
    for (ArchiveReader archive(path, ArchiveFormat::Zip); archive.next();)
      names.push_back(arrayNameIn(archive));
  });
  return names;
}

void writeNpz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays) {
  replaceFile(path, [&](const std::string& partial) {
    withContext(path, [&] {
      ArchiveWriter archive(partial, ArchiveFormat::Zip);
      for (const auto& [name, tensor] : arrays) {
        const std::string header = headerFor(tensor.type());
        archive.beginFile(name + std::string(kSuffix), header.size() + tensor.bytes().size());
        archive.write(header);
        archive.write(tensor.bytes());
      }
      archive.finish();
    });
  });
}

}  // namespace hone
