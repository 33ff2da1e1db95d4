#include "extract/function_text.h"

#include <charconv>

#include "compiler/ops/op.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kMostLines = 8192;

/// Removes and returns what `text` has before `mark`, and the mark.
std::string_view takeUntil(std::string_view& text, std::string_view mark) {
  const size_t end = text.find(mark);
  require(end != std::string_view::npos, "{} is missing", quote(mark));
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(end + mark.size());
  return taken;
}

template <class Number>
Number parseNumber(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end(), "{} is not a number", quote(text));
  return number;
}

Shape parseList(std::string_view text) {
  Shape numbers;
  for (const std::string& word : split(text, "[],")) numbers.push_back(parseNumber<int64_t>(word));
  return numbers;
}

TensorType parseType(std::string_view text) {
  const std::string_view name = takeUntil(text, "[");
  const auto found = std::ranges::find(allDTypes(), name, &DTypeInfo::name);
  require(found != allDTypes().end(), "there is no type {}", quote(name));
  TensorType type{found->dtype, parseList(text)};
  checkShape(type.shape);
  return type;
}

Tensor parseScalar(DType dtype, std::string_view text) {
  if (dtype == DType::Float32) return Tensor::ofFloats({}, {parseNumber<float>(text)});
  if (isFloat(dtype)) return Tensor::ofReals({dtype, {}}, {parseNumber<double>(text)});
  return Tensor::ofIntegers({dtype, {}}, {parseNumber<int64_t>(text)});
}

void addOperation(Graph& function, std::string_view text) {
  const std::string_view name = takeUntil(text, "(");
  require(std::ranges::count(allOps(), name, &OpDef::name) > 0, "there is no operator {}",
          quote(name));
  std::vector<NodeId> inputs;
  Attrs attrs;
  for (const std::string& word : split(takeUntil(text, ")"), " ")) {
    std::string_view rest = word;
    if (rest.starts_with('%')) {
      const Shape id = parseList(rest.substr(1));
      require(id.size() == 1 && id[0] >= 0 && id[0] < function.size(), "there is no operand {}",
              quote(word));
      inputs.push_back(static_cast<NodeId>(id[0]));
    } else {
      const std::string attribute(takeUntil(rest, "="));
      attrs[attribute] = parseList(rest);
    }
  }
  addOp(function, name, std::move(inputs), std::move(attrs));
}

void addLine(Graph& function, std::string_view line) {
  constexpr std::string_view kScalar = "scalar ";
  takeUntil(line, ": ");
  const TensorType type = parseType(takeUntil(line, " = "));
  if (line == "input") {
    function.addInput("", type);
  } else if (line == "parameter") {
    function.add({.kind = Node::Kind::Parameter, .type = type});
  } else if (line == "linked constant" && type.rank() > 0) {
    function.add({.kind = Node::Kind::Constant, .type = type});
  } else if (line.starts_with(kScalar)) {
    function.addConstant(parseScalar(type.dtype, line.substr(kScalar.size())));
  } else {
    addOperation(function, line);
  }
}

}  // namespace

Graph parseFunction(std::string_view text) try {
  const std::vector<std::string> lines = split(text, "\n");
  require(count(lines) <= kMostLines, "it exceeds the limit of {} lines", kMostLines);
  Graph function;
  for (const std::string& line : lines) addLine(function, line);
  require(!lines.empty() && function.nodes().back().kind == Node::Kind::Operator,
          "it does not end in an operator");
  function.addOutput("", function.size() - 1);
  return function;
} catch (const std::logic_error& error) {
  // Operators take the attributes that our own front ends give them for granted.
  fail("an operator lacks an attribute ({})", error.what());
}

}  // namespace hone
