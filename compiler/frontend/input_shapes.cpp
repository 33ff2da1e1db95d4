#include "compiler/frontend/input_shapes.h"

#include "compiler/support/error.h"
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
    require(extent >= 0,
            "--input-shapes: {} in the shape of {} is not a size; give a range with --dim",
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

void requireKnownInputs(const InputShapes& shapes, const std::vector<std::string>& inputs) {
  for (const auto& [name, shape] : shapes) {
    require(contains(inputs, name), "--input-shapes: the model has no input {}; {}", quote(name),
            suggestNearest(name, inputs));
  }
}

}  // namespace hone
