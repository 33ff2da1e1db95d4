#include "compiler/frontend/model.h"

#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

std::string trim(const std::string& text, std::string_view leading) {
  const size_t first = text.find_first_not_of(leading);
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

Shape parseExtents(const std::string& name, const std::string& text) {
  Shape shape;
  if (trim(text, kBlank).empty()) return shape;
  for (const std::string& word : split(text, ",")) {
    const int64_t extent = parseInteger(trim(word, kBlank)).value_or(-1);
    require(extent >= 0, "--input-shapes: {} in the shape of {} is not a size; shapes are static",
            quote(word), quote(name));
    shape.push_back(extent);
  }
  withContext("--input-shapes", [&] { checkShape(shape); });
  return shape;
}

}  // namespace

InputShapes parseInputShapes(const std::string& text) {
  InputShapes shapes;
  for (std::string rest = trim(text, kBlank); !rest.empty();) {
    size_t colon = rest.find(':');
    while (colon != std::string::npos && !trim(rest.substr(colon + 1), kBlank).starts_with('[')) {
      colon = rest.find(':', colon + 1);
    }
    const size_t open = rest.find('[', colon);
    const size_t close = rest.find(']', open);
    require(colon > 0 && close != std::string::npos,
            "--input-shapes: cannot read {}; write it like \"a:[1,3,224,224] b:[1]\"", quote(rest));
    const std::string name = trim(rest.substr(0, colon), kBlank);
    const Shape shape = parseExtents(name, rest.substr(open + 1, close - open - 1));
    require(shapes.emplace(name, shape).second, "--input-shapes: {} is given twice", quote(name));
    rest = trim(rest.substr(close + 1), " \t\r\n,");
  }
  return shapes;
}

Model loadModel(const std::string& path, const InputShapes& shapes) {
  requireFile(path);
  constexpr uintmax_t kProtobufLimit = INT32_MAX;
  require(
      !std::filesystem::is_regular_file(path) || std::filesystem::file_size(path) < kProtobufLimit,
      "{}: the file exceeds 2 GiB, the most that an ONNX file can hold", path);
  std::string bytes = readFile(path);
  return withContext(path, [&] {
    require(!bytes.empty(), "the file is empty; export or download the model again");
    require(!bytes.starts_with("version https://git-lfs"),
            "this is a Git LFS pointer, not the model; run 'git lfs pull'");
    require(bytes.size() < 8 || bytes.compare(4, 4, "TFL3") != 0,
            "this is a TFLite model; hone reads ONNX, so convert it");
    return importOnnx(std::move(bytes), shapes);
  });
}

}  // namespace hone
