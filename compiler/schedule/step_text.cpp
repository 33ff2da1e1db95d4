#include "compiler/schedule/step_text.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kMostTraceLines = 20000;

/// Calls `visit` on each name and number of a field, in the order in which they are stored.
template <class Field>
void forEachWord(Field& field, const auto& visit) {
  using Type = std::remove_const_t<Field>;
  if constexpr (std::same_as<Type, LoopId>) {
    visit(field.axis);
    visit(field.step);
  } else if constexpr (std::same_as<Type, Layout>) {
    visit(field.block);
    visit(field.position);
    visit(field.padding);
  } else if constexpr (std::same_as<Type, DotForm>) {
    visit(field.terms);
    visit(field.weightBytes);
    visit(field.isDataUnsigned);
  } else if constexpr (std::same_as<Type, FilterForm>) {
    visit(field.tile);
    visit(field.taps);
  } else if constexpr (std::ranges::range<Type> && !std::same_as<Type, std::string>) {
    for (auto& item : field) forEachWord(item, visit);
  } else if constexpr (requires { Type::kName; }) {
    std::apply([&](auto&... part) { (forEachWord(part, visit), ...); }, Type::fields(field));
  } else {
    visit(field);
  }
}

template <class Kind>
TraceLine write(const Kind& step) {
  TraceLine line{std::string(Kind::kName)};
  forEachWord(step, [&]<class Word>(const Word& word) {
    if constexpr (std::same_as<Word, std::string>) {
      line.names.push_back(word);
    } else {
      line.numbers.push_back(word);
    }
  });
  return line;
}

template <class Kind>
Kind read(const TraceLine& line) {
  Kind step;
  if constexpr (std::same_as<Kind, steps::Reorder>) step.loops.resize(line.numbers.size() / 2);
  if constexpr (requires { step.axes; }) step.axes.resize(line.numbers.size() / 2);
  if constexpr (std::same_as<Kind, steps::Permute>) step.order.resize(line.numbers.size());
  const TraceLine blank = write(step);
  require(line.names.size() == blank.names.size() && line.numbers.size() == blank.numbers.size(),
          "wrong number of arguments");
  checkNumbers(line);
  auto name = line.names.begin();
  auto number = line.numbers.begin();
  forEachWord(step, [&]<class Word>(Word& word) {
    if constexpr (std::same_as<Word, std::string>) {
      word = *name++;
    } else {
      require(!std::same_as<Word, bool> || *number <= 1, "{} is out of range", *number);
      word = static_cast<Word>(*number++);
    }
  });
  return step;
}

/// Tries the kinds of step from number `kFirst` on.
template <size_t kFirst = 0>
Step readAnyKind(const TraceLine& line) {
  if constexpr (kFirst == std::variant_size_v<Step>) {
    fail("there is no such primitive");
  } else {
    using Kind = std::variant_alternative_t<kFirst, Step>;
    if (line.keyword == Kind::kName) return read<Kind>(line);
    return readAnyKind<kFirst + 1>(line);
  }
}

}  // namespace

std::string print(const TraceLine& line) {
  return fmt::format("{} {}{}{}", line.keyword, join(line.names, " "),
                     line.numbers.empty() ? "" : " ", join(line.numbers, " "));
}

std::vector<TraceLine> parseLines(std::string_view text) {
  const std::vector<std::string> texts = split(text, "\r\n");
  require(count(texts) <= kMostTraceLines, "a trace exceeds the limit of {} lines",
          kMostTraceLines);
  std::vector<TraceLine> lines;
  for (const std::string& lineText : texts) {
    const std::vector<std::string> words = split(lineText, " \t");
    if (words.empty()) continue;
    TraceLine& line = lines.emplace_back(TraceLine{words[0]});
    for (size_t i = 1; i < words.size(); ++i) {
      if (const auto number = parseInteger(words[i])) {
        line.numbers.push_back(*number);
      } else {
        if (!line.numbers.empty()) fail("cannot read the step {}", quote(lineText));
        line.names.push_back(words[i]);
      }
    }
  }
  return lines;
}

void checkNumbers(const TraceLine& line) {
  for (const int64_t number : line.numbers)
    require(number >= 0 && number <= INT32_MAX, "{} is out of range", number);
}

TraceLine lineOf(const Step& step) {
  return std::visit([](const auto& typed) { return write(typed); }, step);
}

Step stepOf(const TraceLine& line) { return readAnyKind(line); }

}  // namespace hone
