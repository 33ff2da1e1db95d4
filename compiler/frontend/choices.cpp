#include "compiler/frontend/choices.h"

#include <charconv>
#include <cmath>

#include "compiler/frontend/compose/random.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::optional<double> parseReal(const std::string& word) {
  double real = 0;
  const char* end = word.data() + word.size();
  return std::from_chars(word.data(), end, real).ptr == end ? std::optional(real) : std::nullopt;
}

std::optional<int64_t> parseWhole(const std::string& word, DType dtype) {
  if (dtype == DType::Bool) return parseFlag(word);
  std::optional<int64_t> whole = parseInteger(word);
  const double real = parseReal(word).value_or(HUGE_VAL);
  if (!whole && real == std::floor(real) && std::abs(real) < 0x1p53)
    whole = static_cast<int64_t>(real);
  const int64_t highest = dtype == DType::UInt64 ? INT64_MAX : highestInteger(dtype);
  return whole >= lowestInteger(dtype) && whole <= highest ? whole : std::nullopt;
}

Tensor parseElements(const std::vector<std::string>& words, DType dtype) {
  const auto all =
      [&]<class Number>(const std::function<std::optional<Number>(const std::string&)>& parse) {
        std::vector<Number> numbers;
        for (const std::string& word : words) {
          const std::optional<Number> number = parse(word);
          if (!number)
            fail("{} is no {}; give numbers of that type, with commas between them", quote(word),
                 info(dtype).name);
          numbers.push_back(*number);
        }
        return numbers;
      };
  const TensorType type{dtype, {count(words)}};
  if (isFloat(dtype)) return Tensor::ofReals(type, all(std::function(parseReal)));
  return Tensor::ofIntegers(
      type, all(std::function([&](const std::string& word) { return parseWhole(word, dtype); })));
}

}  // namespace

Value constantInput(Builder& builder, const std::string& text, DType dtype, Shape shape) {
  return withContext("--input-value", [&] {
    const Value elements = builder.constant(parseElements(split(text, "[], \t"), dtype));
    const auto open = std::ranges::find(shape.rbegin(), shape.rend(), -1);
    std::ranges::replace(shape, -1, 1);
    checkShape(shape);
    if (open != shape.rend())
      *open = elements.elements() / std::max<int64_t>(elementCount(shape), 1);
    if (elements.isSingle()) return elements.reshape({}).broadcast(shape);
    require(elements.elements() == elementCount(shape),
            "the input is {}; give 1 number or {}, not {}", print(shape), elementCount(shape),
            elements.elements());
    return elements.reshape(shape);
  });
}

void requireKnownValues(const ImportOptions& options, const std::vector<std::string>& inputs) {
  for (const auto& [name, text] : options.inputValues) {
    require(contains(inputs, name), "--input-value: the model has no input {}; {}", quote(name),
            suggestNearest(name, inputs));
  }
}

std::vector<std::string> chosenOutputs(const std::vector<std::string>& given,
                                       const std::vector<std::string>& tensors) {
  std::vector<std::string> names;
  for (const std::string& list : given) {
    for (const std::string& name :
         contains(tensors, list) ? std::vector{list} : split(list, ", ")) {
      if (!contains(tensors, name))
        fail("--output-names: the model has no tensor {}; {}", quote(name),
             suggestNearest(name, tensors));
      require(!contains(names, name), "--output-names: {} is given twice", quote(name));
      names.push_back(name);
    }
  }
  require(!names.empty(), "--output-names: no name is given; name a tensor, or leave the flag out");
  return names;
}

void startTranslation(Builder& builder, const std::vector<Dimension>& dimensions,
                      const ImportOptions& options) {
  const int64_t bound = options.maxExtent.value_or(1);
  require(bound >= 1 && bound <= kMaxElements, "--max-extent: give a number from 1 to {}, not {}",
          kMaxElements, bound);
  builder.ranges.dimensions = dimensions;
  builder.maxExtent = options.maxExtent;
  for (const Dimension& dimension : dimensions) {
    if (options.example.contains(dimension.name))
      builder.example[dimension.symbol.id] = options.example.at(dimension.name);
  }
}

Model finishTranslation(Builder& builder, std::vector<State> states) {
  addRandomStates(builder, states);
  Model model{{.graph = removeDeadNodes(builder.graph),
               .ranges = builder.ranges,
               .states = std::move(states)}};
  // A loop's body may have been translated several times.
  for (const std::string& warning : builder.warnings) {
    if (!contains(model.warnings, warning)) model.warnings.push_back(warning);
  }
  return model;
}

}  // namespace hone
