#include "compiler/package/shape_source.h"

#include <numeric>

#include "compiler/package/step_source.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr const char* kShapeHelpers = R"(
static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline double ratio(int64_t a, int64_t b) { return (double)most(most(a, b), 1) / (double)most(least(a, b), 1); }
)";

constexpr const char* kShapeChecks = R"({}
static int bind_dimensions(const int64_t* const* shapes, const int64_t* held, int64_t* n) {{
{}  return 0;
}}

static int reach_checkpoint(int checkpoint, const void* operand, int64_t* n) {{
  switch (checkpoint) {{
{}  }}
  return 0;
}}

static const char* shape_error(int status) {{
  switch (status) {{
{}    default: return 0;
  }}
}}
)";

/// The dimensions of a run lie after its values.
constexpr const char* kResolver = R"(
static int resolve{number}(const int64_t* const* shapes, const int64_t* held, int64_t* values) {{
  int64_t* n = values + {values};
  double nearest, distance;
  const int status = bind_dimensions(shapes, held, n);
  if (status != 0) return status;
{at_start}  return 0;
}}

static int pass{number}(int checkpoint, const void* operand, int64_t* values) {{
  int64_t* n = values + {values};
  double nearest, distance;
  const int status = reach_checkpoint(checkpoint, operand, n);
  if (status != 0) return status;
  switch (checkpoint) {{
{later}  }}
  return 0;
}}
)";

constexpr const char* kCopies = R"(  {{
    static const int32_t copies[][2] = {{{}}};
    for (size_t i = 0; i < sizeof copies / sizeof *copies; ++i) values[copies[i][0]] = values[copies[i][1]];
  }}
)";

std::string inC(const Dim& dim) {
  return print(dim, {[](const Symbol& symbol) { return fmt::format("n[{}]", symbol.id); },
                     "quotient({},{})", "least({},{})"});
}

class ShapeChecks {
 public:
  ShapeChecks(const Ranges& ranges, const Executable& executable)
      : ranges_(ranges),
        interface_(executable.interface),
        checkpoints_(executable.checkpoints),
        checks_(count(executable.steps)) {}

  std::string source() && {
    for (int i = 0; i < count(interface_.inputs); ++i) {
      if (interface_.inputs[i].type.varies())
        body_ += fmt::format("  if (!shapes || !shapes[{}]) return HONE_NO_SHAPES;\n", i);
    }
    for (const Dimension& dimension : ranges_.dimensions) {
      if (!dimension.isDataDependent) bind(dimension);
    }
    for (int i = 0; i < count(interface_.inputs); ++i) checkInput(i);
    checkRequirements(0);
    const std::string atStart = std::exchange(body_, "");
    for (int number = 1; number <= count(checkpoints_); ++number) {
      body_ += fmt::format("  case {}:\n", number);
      if (const std::optional<Symbol>& symbol = checkpoints_[number - 1]) setExtent(*symbol);
      checkRequirements(number);
      body_ += "  break;\n";
    }
    return fmt::format(kShapeChecks, kShapeHelpers, atStart, body_, cases_);
  }

 private:
  void refuseIf(const std::string& condition, const std::string& message,
                ErrorKind kind = ErrorKind::BadShape) {
    const int status = statusOfCheck(kind, checks_++);
    body_ += fmt::format("  if ({}) return {};\n", condition, status);
    cases_ += fmt::format("    case {}: return {};\n", status, stringLiteral(message));
  }

  void checkRequirements(int atCheckpoint) {
    for (const auto& [lesser, greater, isEquality, node, checkpoint] : ranges_.requirements) {
      if (checkpoint != atCheckpoint) continue;
      const bool followsData = isDataDependent(lesser, ranges_.dimensions) ||
                               isDataDependent(greater, ranges_.dimensions);
      const bool isTurned = isEquality && !greater.varies();
      refuseIf(
          fmt::format("{} {} {}", inC(lesser), isEquality ? "!=" : ">", inC(greater)),
          fmt::format("node {} needs {} to be {}{}; give inputs of other {}", quote(node),
                      ranges_.describe(isTurned ? lesser : greater), isEquality ? "" : "at least ",
                      ranges_.describe(isTurned ? greater : lesser),
                      followsData ? "values" : "shapes"),
          followsData ? ErrorKind::BadValue : ErrorKind::BadShape);
    }
  }

  void setExtent(const Symbol& symbol) {
    const std::string node = quote(ranges_.dimensions[symbol.id].name);
    const auto [lowest, highest] = symbol.range;
    body_ += fmt::format("  n[{}] = *(const int64_t*)operand;\n", symbol.id);
    refuseIf(fmt::format("n[{}] < {}", symbol.id, lowest),
             fmt::format("node {} computes an extent below {}; check the inputs", node, lowest),
             ErrorKind::BadValue);
    refuseIf(fmt::format("n[{}] > {}", symbol.id, highest),
             fmt::format("node {} computes an extent above its bound of {}; check the inputs, or "
                         "compile the model with a larger --max-extent",
                         node, highest),
             ErrorKind::ExtentBound);
  }

  void bind(const Dimension& dimension) {
    const auto [id, range] = dimension.symbol;
    const SymbolSource& source = interface_.symbols[id];
    const std::string name = quote(dimension.name);
    const std::string isOutside =
        fmt::format("n[{0}] < {1} || n[{0}] > {2}", id, range.lowest, range.highest);
    if (source.isCarried) {
      body_ += fmt::format("  n[{0}] = held[{0}] < 0 ? {1} : held[{0}];\n", id, range.lowest);
      return refuseIf(
          isOutside,
          fmt::format("the cache is full: dimension {} has left its range of {}..{}; reset the "
                      "model, cut the cache back, or compile it with a wider range",
                      name, range.lowest, range.highest),
          ErrorKind::CacheFull);
    }
    body_ += fmt::format("  n[{}] = shapes[{}][{}];\n", id, source.input, source.axis);
    refuseIf(isOutside,
             fmt::format("dimension {}, axis {} of input {}, is outside its range of {}..{}; give "
                         "a shape within it, or compile the model with a wider range",
                         name, source.axis, quote(interface_.inputs[source.input].name),
                         range.lowest, range.highest));
    if (source.next)
      refuseIf(
          fmt::format("held[{0}] >= 0 && n[{0}] != held[{0}]", id),
          fmt::format("dimension {} differs from that of the state; reset the model first", name));
  }

  void checkInput(int position) {
    const auto& [name, type] = interface_.inputs[position];
    for (int axis = 0; axis < type.rank(); ++axis) {
      const std::optional<Symbol> symbol = type.dim(axis).asSymbol();
      if (symbol && interface_.symbols[symbol->id].input == position &&
          interface_.symbols[symbol->id].axis == axis)
        continue;
      refuseIf(fmt::format("shapes && shapes[{0}] && shapes[{0}][{1}] != {2}", position, axis,
                           inC(type.dim(axis))),
               fmt::format(
                   "axis {} of input {} must be {}{}", axis, quote(name),
                   ranges_.describe(type.dim(axis)),
                   type.dim(axis).varies() ? ", as the other inputs and the state give that" : ""));
    }
  }

  const Ranges& ranges_;
  const Interface& interface_;
  const std::vector<std::optional<Symbol>>& checkpoints_;
  std::string body_;
  std::string cases_;
  int checks_;  ///< The lower numbers are those of the steps.
};

std::string statementsFor(const SlotStart& slot, int position, int64_t alignment) {
  std::string size = "0";
  for (const Dim& one : slot.sizes) size = fmt::format("most({},{})", size, inC(one));
  return fmt::format("  values[{0}] = values[{1}] + ({2} + {3} - 1) / {3} * {3};\n", position,
                     slot.previous, size, alignment);
}

/// As nearestBucket() does.
std::string statementsFor(const BucketChoice& choice, int position) {
  const Dims selectors = selectorsOf(*choice.buckets[0]);
  std::string text = "  nearest = 1e300;\n";
  for (int number = 0; number < count(choice.buckets); ++number) {
    const Graph& bucket = *choice.buckets[number];
    std::string serves;
    for (const Symbol& unit : unitsOf(bucket)) serves += inC(Dim(unit)) + " == 1 && ";
    if (const std::optional<int64_t> ceiling = ceilingOf(bucket, choice.buckets))
      serves += fmt::format("{} <= {} && ", inC(selectors[0]), *ceiling);
    std::string distance = "1";
    for (const Dim& selector : selectors)
      distance += fmt::format(" * ratio({}, {})", inC(selector), selector.at(bucket.point));
    text += fmt::format("  if ({}(distance = {}) < nearest) nearest = distance, values[{}] = {};\n",
                        serves, distance, position, number);
  }
  return text;
}

/// The statements that set some values at one time. Most values repeat another, and a table of
/// those takes the C compiler far less time than a statement for each.
class Assignments {
 public:
  void add(const RunValue& value, int position, int64_t alignment) {
    if (const auto* slot = std::get_if<SlotStart>(&value)) {
      slots_ += statementsFor(*slot, position, alignment);
      return;
    }
    const auto statementsAt = [&](int place) {
      const Dim* dim = std::get_if<Dim>(&value);
      return dim != nullptr ? fmt::format("  values[{}] = {};\n", place, inC(*dim))
                            : statementsFor(std::get<BucketChoice>(value), place);
    };
    const auto [first, isNew] = firsts_.try_emplace(statementsAt(0), position);
    if (isNew) {
      distinct_ += statementsAt(position);
    } else {
      copies_ += fmt::format("{{{}, {}}}, ", position, first->second);
    }
  }

  std::string source() const {
    return distinct_ + (copies_.empty() ? "" : fmt::format(kCopies, copies_)) + slots_;
  }

 private:
  std::map<std::string, int> firsts_;
  std::string distinct_;
  std::string copies_;
  std::string slots_;
};

/// The symbol that a run comes to know last, of those that a value needs. -1 for none.
int lastSymbolOf(const RunValue& value) {
  std::vector<Symbol> symbols;
  if (const Dim* dim = std::get_if<Dim>(&value)) dim->collect(symbols);
  if (const auto* choice = std::get_if<BucketChoice>(&value)) {
    for (const Dim& selector : selectorsOf(*choice->buckets[0])) selector.collect(symbols);
  }
  return symbols.empty() ? -1 : symbols.back().id;
}

}  // namespace

std::string shapeChecks(const Ranges& ranges, const Executable& executable) {
  return ShapeChecks(ranges, executable).source();
}

std::string resolverSource(int number, const Executable& executable,
                           const std::vector<Dimension>& dimensions) {
  // A slot's start needs that of the slot before, which may come later in the list.
  std::vector<int> order(executable.values.list.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int position) {
    const auto* slot = std::get_if<SlotStart>(&executable.values.list[position]);
    return slot != nullptr ? slot->previous : -1;
  });
  Assignments atStart;
  std::map<int, Assignments> bySymbol;
  for (const int position : order) {
    const RunValue& value = executable.values.list[position];
    const int symbol = lastSymbolOf(value);
    const bool waits = symbol >= 0 && dimensions[symbol].isDataDependent;
    (waits ? bySymbol[symbol] : atStart).add(value, position, executable.workspaceAlignment);
    // Until then it has its bound, which is what a caller needs to know of an output.
    if (const Dim* dim = std::get_if<Dim>(&value); dim != nullptr && waits)
      atStart.add(Dim(dim->capacity()), position, executable.workspaceAlignment);
  }
  std::string later;
  for (int i = 0; i < count(executable.checkpoints); ++i) {
    if (const std::optional<Symbol>& symbol = executable.checkpoints[i])
      later += fmt::format("  case {}:\n{}  break;\n", i + 1, bySymbol[symbol->id].source());
  }
  return fmt::format(kResolver, fmt::arg("number", number),
                     fmt::arg("values", executable.values.list.size()),
                     fmt::arg("at_start", atStart.source()), fmt::arg("later", later));
}

}  // namespace hone
