#include "compiler/frontend/ir_text.h"

#include <charconv>

#include "compiler/ops/control.h"
#include "compiler/ops/op.h"
#include "compiler/ops/routines.h"
#include "compiler/ops/value.h"
#include "compiler/support/base64.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kMostFunctionNodes = 8192;

/// Removes and returns what `text` has before `mark`, and the mark.
std::string_view takeUntil(std::string_view& text, std::string_view mark) {
  const size_t end = text.find(mark);
  require(end != std::string_view::npos, "{} is missing", quote(mark));
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(end + mark.size());
  return taken;
}

bool take(std::string_view& text, std::string_view word) {
  const bool starts = text.starts_with(word);
  if (starts) text.remove_prefix(word.size());
  return starts;
}

template <class Number, class... Base>
Number parseNumber(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  require(error == std::errc() && end == text.end(), "{} is not a number",
          quote(text.substr(0, 40)));
  return number;
}

Shape parseList(std::string_view text) {
  Shape numbers;
  for (const std::string& word : split(text, "[], ")) numbers.push_back(parseNumber<int64_t>(word));
  return numbers;
}

std::string takeName(std::string_view& text) {
  require(take(text, "'"), "a name in quotes is missing");
  std::string name;
  for (std::string_view rest = takeUntil(text, "'"); !rest.empty();) {
    const bool isEscape = rest.size() >= 4 && take(rest, "\\x");
    name += isEscape ? static_cast<char>(parseNumber<uint8_t>(rest.substr(0, 2), 16)) : rest[0];
    rest.remove_prefix(isEscape ? 2 : 1);
  }
  return name;
}

/// The symbols that a text has declared.
using Declared = std::vector<Symbol>;

Dim parseExtent(std::string_view text, const Declared& symbols) {
  if (text.find_first_not_of("-0123456789") == std::string_view::npos || symbols.empty())
    return parseNumber<int64_t>(text);
  const std::optional<Dim> extent = parseDim(text, [&](std::string_view name) {
    const auto found =
        std::ranges::find(symbols, name, [](const Symbol& one) { return print(Dim(one)); });
    return found == symbols.end() ? std::nullopt : std::optional(Dim(*found));
  });
  if (!extent) fail("{} is not an extent", quote(text.substr(0, 40)));
  return *extent;
}

/// The commas of a formula lie within parentheses.
Dims parseExtents(std::string_view text, const Declared& symbols) {
  Dims extents;
  size_t first = 0;
  int depth = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    const char letter = at < text.size() ? text[at] : ']';
    depth += static_cast<int>(letter == '(') - static_cast<int>(letter == ')');
    if ((depth > 0 && at < text.size()) || !contains(std::string_view("[], "), letter)) continue;
    if (at > first) extents.push_back(parseExtent(text.substr(first, at - first), symbols));
    first = at + 1;
  }
  return extents;
}

/// From `n0 = 1..512`.
Symbol takeSymbol(std::string_view& text, const Declared& symbols) {
  constexpr int kMostSymbols = 1024;
  require(take(text, "n"), "a dimension is named n0, n1 and so on");
  Symbol symbol{parseNumber<int>(takeUntil(text, " = "))};
  symbol.range.lowest = parseNumber<int64_t>(takeUntil(text, ".."));
  symbol.range.highest = parseNumber<int64_t>(text.substr(0, text.find(' ')));
  text.remove_prefix(std::min(text.find(' '), text.size()));
  require(symbol.id >= 0 && symbol.id < kMostSymbols &&
              std::ranges::count(symbols, symbol.id, &Symbol::id) == 0 &&
              symbol.range.lowest >= 0 && symbol.range.lowest < symbol.range.highest &&
              symbol.range.highest <= kMaxElements,
          "this dimension is declared twice, or its range is none");
  return symbol;
}

TensorType parseType(std::string_view text, const Declared& symbols) {
  const std::string_view name = takeUntil(text, "[");
  const DTypeInfo* found = findDType(name);
  require(found != nullptr, "there is no type {}", quote(name));
  const TensorType type = TensorType::of(found->dtype, parseExtents(text, symbols));
  checkShape(type.shape);
  return type;
}

Tensor parseScalar(DType dtype, std::string_view text) {
  if (dtype == DType::Float32) return Tensor::ofFloats({}, {parseNumber<float>(text)});
  if (isFloat(dtype)) return Tensor::ofReals({dtype, {}}, {parseNumber<double>(text)});
  return Tensor::ofIntegers({dtype, {}}, {parseNumber<int64_t>(text)});
}

NodeId parseOperand(const Graph& graph, std::string_view word) {
  const Shape id = word.starts_with('%') ? parseList(word.substr(1)) : Shape();
  require(id.size() == 1 && id[0] >= 0 && id[0] < graph.size(), "there is no operand {}",
          quote(word));
  return static_cast<NodeId>(id[0]);
}

/// From `NAME(%1, %2, attribute=[3,4])`, which `as FORMULA` may follow.
Node parseOperation(const Graph& graph, std::string_view text, const Declared& symbols) {
  Node node{.name = std::string(takeUntil(text, "("))};
  constexpr std::string_view kBeforeFormula = ") as ";
  if (const size_t end = text.find(kBeforeFormula); end != std::string_view::npos) {
    node.attrs.formula = text.substr(end + kBeforeFormula.size());
    text = text.substr(0, end + 1);
  }
  require(contains(text, ')'), "{} is missing", quote(")"));
  for (const std::string& word : split(text.substr(0, text.rfind(')')), " ")) {
    std::string_view rest = word;
    if (rest.starts_with('%')) {
      node.inputs.push_back(parseOperand(graph, rest));
    } else {
      const std::string attribute(takeUntil(rest, "="));
      require(!node.attrs.contains(attribute), "attribute {} is given twice", quote(attribute));
      node.attrs.set(attribute, parseExtents(rest, symbols));
    }
  }
  return node;
}

class Parser {
 public:
  explicit Parser(std::string_view text) {
    while (!text.empty()) {
      const size_t end = std::min(text.find_first_of("\r\n"), text.size());
      lines_.push_back(trimmed(text.substr(0, end)));
      text.remove_prefix(
          std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    }
  }

  Graph function() {
    return atLine([&] { return readFunction(); });
  }

  IrModule module() {
    hasData_ = true;
    atLine([&] {
      for (; next_ < lines_.size(); ++next_) {
        std::string_view line = lines_[next_];
        if (!take(line, "data #")) continue;
        const int number = parseNumber<int>(takeUntil(line, " ="));
        data_[number] = trimmed(line);
      }
      next_ = 0;
      require(nextLine() == kIrMark, "a newer hone wrote this text; upgrade hone");
      while (const std::optional<std::string_view> line = nextLine()) readItem(*line);
      require(!module_.graph.outputs().empty(), "there is no graph with an output");
      checkControl(module_.graph, module_.ranges);
      return true;
    });
    return std::move(module_);
  }

 private:
  template <class Action>
  std::invoke_result_t<Action> atLine(const Action& action) try {
    return action();
  } catch (const Error& error) {
    fail(error.kind(), "line {}: {}", std::max<size_t>(next_, 1), error.what());
  }

  std::optional<std::string_view> nextLine() {
    while (next_ < lines_.size()) {
      const std::string_view line = lines_[next_++];
      if (!line.empty() && !line.starts_with("//")) return line;
    }
    return std::nullopt;
  }

  void readItem(std::string_view line) {
    if (take(line, "executor ")) {
      module_.executor = Setting::fromText("executor", std::string(line), "the model");
    } else if (take(line, "runtime ")) {
      module_.runtime = Setting::fromText("runtime", std::string(line), "the model");
    } else if (line == "named outputs") {
      module_.namesOutputs = true;
    } else if (line == "traced") {
      module_.isTraced = true;
    } else if (take(line, "function ")) {
      const std::string name(takeUntil(line, " {"));
      functions_[name] = std::make_shared<const Graph>(readFunction());
    } else if (line == "graph {" && module_.graph.size() == 0) {
      readGraph();
    } else if (take(line, "dim ")) {
      const Symbol symbol = symbols_.emplace_back(takeSymbol(line, symbols_));
      require(symbol.id + 1 == count(symbols_) && take(line, " "),
              "dimensions come in order, each with a name");
      module_.ranges.dimensions.push_back({takeName(line), symbol, line == " measured"});
    } else if (take(line, "require ")) {
      readRequirement(line);
    } else if (const std::optional<hone_state_role> role = takeStateWord(line)) {
      readState(line, *role);
    } else if (take(line, "module ")) {
      readModule(line);
    } else {
      require(line.starts_with("data #"), "cannot read {}", quote(line.substr(0, 40)));
    }
  }

  void readRequirement(std::string_view line) {
    const std::string node = takeName(line);
    const std::vector<std::string> words = split(line, " ");
    const bool isLater = count(words) == 5 && words[3] == "at";
    require((count(words) == 3 || isLater) && (words[1] == "==" || words[1] == "<="),
            "a requirement compares two extents by == or <=");
    module_.ranges.requirements.push_back({parseExtent(words[0], symbols_),
                                           parseExtent(words[2], symbols_), words[1] == "==", node,
                                           isLater ? parseNumber<int>(words[4]) : 0});
  }

  static std::optional<hone_state_role> takeStateWord(std::string_view& line) {
    for (int role = 0; role < count(kStateWords); ++role) {
      if (take(line, fmt::format("{} input ", kStateWords[role])))
        return static_cast<hone_state_role>(role);
    }
    return std::nullopt;
  }

  void readState(std::string_view line, hone_state_role role) {
    State state{.input = parseNumber<int>(takeUntil(line, " = output ")), .role = role};
    const size_t from = std::min(line.find(" from"), line.size());
    state.output = parseNumber<int>(line.substr(0, from));
    const std::vector<NodeId> inputs = module_.graph.inputs();
    require(state.input >= 0 && state.input < count(inputs) && state.output >= 0 &&
                state.output < count(module_.graph.outputs()),
            "the graph has no such input or output");
    require(role != HONE_SEED ||
                module_.graph[inputs[state.input]].type == TensorType{DType::UInt32, {2}},
            "a seed is uint32[2]");
    line.remove_prefix(from);
    if (take(line, " from"))
      state.initial = constant(module_.graph[inputs[state.input]].type, line);
    module_.states.push_back(std::move(state));
  }

  /// The text of a workload declares its own symbols, and the point that it is tuned for.
  void readPoint(std::string_view line, Graph& function) {
    const Symbol symbol = symbols_.emplace_back(takeSymbol(line, symbols_));
    const std::optional<int64_t> value =
        !hasData_ && take(line, " at ") ? parseInteger(line) : std::nullopt;
    if (!value || *value < symbol.range.lowest || *value > symbol.range.highest)
      fail("only a workload declares a dimension here, with a value in its range");
    function.point.resize(std::max(count(function.point), symbol.id + 1));
    function.point[symbol.id] = *value;
  }

  void readModule(std::string_view line) {
    const std::string name = takeName(line);
    const std::vector<std::string> words = split(takeUntil(line, " = "), " ");
    const std::string type = words.empty() ? "" : words[0];
    require(type == RuntimeModule::kCSource.key && line != kPlaceholder,
            "module {} of type {} is not binary serializable, so it cannot be parsed back; use the "
            "text from before it was built, which --dump-code relay writes",
            quote(name), quote(type));
    module_.modules.push_back(
        {name, RuntimeModule::kCSource,
         withContext("module " + quote(name), [&] { return fromBase64(line); })});
  }

  Graph readFunction() {
    Graph function;
    for (auto line = nextLine(); line && line != "}"; line = nextLine()) {
      require(function.size() < kMostFunctionNodes, "a function exceeds the limit of {} nodes",
              kMostFunctionNodes);
      if (take(*line, "dim ")) {
        readPoint(*line, function);
        continue;
      }
      readNode(function, *line, true);
      require(!isPlacement(function.nodes().back()),
              "a function cannot hold an alias or an append");
    }
    require(function.size() > 0 && function.nodes().back().kind == Node::Kind::Operator,
            "a function must end in an operator");
    function.addOutput("", function.size() - 1);
    return function;
  }

  void readGraph() {
    Graph& graph = module_.graph;
    for (std::optional<std::string_view> line; (line = nextLine()) != "}";) {
      require(line.has_value(), "the text is cut short");
      require(graph.size() < kMostNodes, "the graph exceeds the limit of {} nodes", kMostNodes);
      if (!take(*line, "output ")) {
        readNode(graph, *line, false);
        continue;
      }
      Output output{takeName(*line)};
      output.shape = parseExtents(takeUntil(*line, " = "), symbols_);
      output.node = parseOperand(graph, *line);
      checkShape(output.shape.capacities());
      require(output.shape.product() == graph.dims(output.node).product(),
              "the output has another size than its node");
      graph.addOutput(std::move(output));
    }
  }

  Tensor constant(const TensorType& type, std::string_view label) const {
    require(!type.varies(), "a constant has fixed extents");
    require(
        take(label, " #") && data_.contains(parseNumber<int>(label)),
        "the values of this constant are missing; --dump-code relay and hone inspect --print-ir "
        "write a text with them");
    const std::string bytes = fromBase64(data_.at(parseNumber<int>(label)));
    require(std::ssize(bytes) == type.bytes(), "its data has {} bytes, not {}", bytes.size(),
            type.bytes());
    return {type, bytes};
  }

  void readNode(Graph& graph, std::string_view line, bool inFunction) {
    require(takeUntil(line, ": ") == fmt::format("%{}", graph.size()), "this node must be %{}",
            graph.size());
    const TensorType type = parseType(takeUntil(line, " = "), symbols_);
    if (inFunction ? line == "input" : take(line, "input ")) {
      graph.addInput(inFunction ? "" : takeName(line), type);
    } else if (inFunction && line == "parameter") {
      graph.add({.kind = Node::Kind::Parameter, .type = type});
    } else if (take(line, inFunction ? "linked constant" : "constant")) {
      require(type.rank() > 0, "a constant without axes is written as a scalar");
      graph.add({.kind = Node::Kind::Constant,
                 .type = type,
                 .data = hasData_ ? constant(type, line) : Tensor()});
    } else if (take(line, "scalar ")) {
      graph.addConstant(parseScalar(type.dtype, line));
    } else if (!inFunction && take(line, "check ")) {
      const std::string label = takeName(line);
      const Node node = parseOperation(graph, line, symbols_);
      require(node.inputs.size() == 1, "a check has one operand");
      if (node.attrs.empty()) addNonzeroCheck(graph, label, node.inputs[0]);
      if (!node.attrs.empty()) addCheck(graph, label, node.inputs[0], rangeOfCheck(node.attrs));
    } else if (!inFunction && take(line, "assert ")) {
      std::string text = takeName(line);
      Node node = parseOperation(graph, line, symbols_);
      addControl(graph, "assert", std::move(node.inputs), std::move(node.attrs), std::move(text));
    } else if (!inFunction && take(line, "control ")) {
      Node node = parseOperation(graph, line, symbols_);
      addControl(graph, node.name, std::move(node.inputs), std::move(node.attrs));
    } else if (!inFunction && take(line, "routine ")) {
      Node node = parseOperation(graph, line, symbols_);
      addRoutine(graph, node.name, std::move(node.inputs), std::move(node.attrs));
    } else if (!inFunction && (line.starts_with('@') || line.starts_with("composite ") ||
                               line.starts_with("external "))) {
      graph.add(readCall(graph, line, type));
    } else {
      Node node = parseOperation(graph, line, symbols_);
      addOp(graph, node.name, std::move(node.inputs), std::move(node.attrs));
    }
    require(graph.nodes().back().type == type, "its type is {}, not {}",
            print(graph.nodes().back().type), print(type));
  }

  Node readCall(const Graph& graph, std::string_view line, const TensorType& type) const {
    const Node::Kind kind = take(line, "composite ")  ? Node::Kind::Composite
                            : take(line, "external ") ? Node::Kind::External
                                                      : Node::Kind::Call;
    Node node = parseOperation(graph, line, symbols_);
    node.kind = kind;
    node.type = type;
    if (kind == Node::Kind::Composite) {
      require(!node.inputs.empty(), "a composite needs its result as its first operand");
      node.type = graph[node.inputs[0]].type;
    } else if (kind == Node::Kind::External) {
      require(isCName(node.name), "{} is not a C name", quote(node.name));
      require(node.attrs.size() == 1 && node.attrs["scratch"].size() == 1 &&
                  node.attrs["scratch"][0] >= 0 && node.attrs["scratch"][0] <= INT32_MAX,
              "an external call has one attribute, its bytes of scratch");
    } else {
      require(functions_.contains(node.name) && node.attrs.empty(), "there is no function {}",
              quote(node.name));
      node.function = functions_.at(std::exchange(node.name, ""));
      node.type = node.function->nodes().back().type;
      checkArguments(graph, node);
    }
    return node;
  }

  static void checkArguments(const Graph& graph, const Node& call) {
    size_t next = 0;
    for (const Node& formal : call.function->nodes()) {
      if (formal.kind != Node::Kind::Input && formal.kind != Node::Kind::Parameter) continue;
      require(next < call.inputs.size(), "the function needs more operands");
      const Node& actual = graph[call.inputs[next++]];
      require(actual.type == formal.type &&
                  actual.isConstant() == (formal.kind == Node::Kind::Parameter),
              "operand {} must be a {} of type {}", next - 1,
              formal.kind == Node::Kind::Input ? "computed value" : "constant", print(formal.type));
    }
    require(next == call.inputs.size(), "the function takes only {} operands", next);
  }

  std::vector<std::string_view> lines_;
  size_t next_ = 0;
  bool hasData_ = false;
  std::map<int, std::string_view> data_;
  std::map<std::string, std::shared_ptr<const Graph>> functions_;
  Declared symbols_;
  IrModule module_;
};

}  // namespace

IrModule parseIr(std::string_view text) { return Parser(text).module(); }

Graph parseFunction(std::string_view text) { return Parser(text).function(); }

}  // namespace hone
