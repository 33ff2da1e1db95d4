#include "compiler/graph/interface.h"

#include "compiler/support/text.h"

namespace hone {
namespace {

TensorType typeOfOutput(const Graph& graph, const Output& output) {
  return TensorType::of(graph[output.node].type.dtype, output.shape);
}

void followState(const IrModule& module, const Node& input, const Output& output,
                 std::vector<SymbolSource>& symbols) {
  const TensorType next = typeOfOutput(module.graph, output);
  const auto requireFit = [&](bool fits, std::string_view remedy) {
    require(fits, "output {} is {}, but input {} is {}; {}", quote(output.name),
            module.ranges.describe(next), quote(input.name), module.ranges.describe(input.type),
            remedy);
  };
  requireFit(next.dtype == input.type.dtype && next.rank() == input.type.rank(),
             "tie only tensors of one type and rank");
  for (int axis = 0; axis < next.rank(); ++axis) {
    const std::optional<Symbol> symbol = input.type.dim(axis).asSymbol();
    if (!symbol) {
      requireFit(!input.type.dim(axis).varies() && next.dim(axis) == input.type.dim(axis),
                 "give the axis that differs a range of its own, as in --dim NAME=0..2048");
      continue;
    }
    SymbolSource& source = symbols.at(symbol->id);
    requireFit(source.next.value_or(next.dim(axis)) == next.dim(axis),
               "another state changes that dimension in another way, so tie only one of them");
    source.next = next.dim(axis);
    source.isCarried = next.dim(axis) != Dim(*symbol);
  }
}

}  // namespace

Interface interfaceOf(const IrModule& module) {
  const Graph& graph = module.graph;
  const std::vector<NodeId> inputs = graph.inputs();
  Interface interface{.symbols = std::vector<SymbolSource>(module.ranges.dimensions.size())};
  for (const State& state : module.states) {
    const Node& input = graph[inputs.at(state.input)];
    const Output& output = graph.outputs().at(state.output);
    require(std::ranges::count(module.states, state.input, &State::input) == 1,
            "input {} is tied twice; name it once", quote(input.name));
    require(std::ranges::count(module.states, state.output, &State::output) == 1,
            "output {} is tied twice; list it once for each state", quote(output.name));
    followState(module, input, output, interface.symbols);
  }
  for (const auto& [name, symbol, isDataDependent] : module.ranges.dimensions) {
    SymbolSource& source = interface.symbols[symbol.id];
    source.isCacheLength =
        source.isCarried && std::ranges::all_of(module.states, [&](const State& state) {
          return !contains(graph.dims(inputs[state.input]), Dim(symbol)) || isCache(graph, state);
        });
  }
  for (int position = 0; position < count(inputs); ++position) {
    if (std::ranges::count(module.states, position, &State::input) > 0) continue;
    const Node& input = graph[inputs[position]];
    for (int axis = 0; axis < input.type.rank(); ++axis) {
      const std::optional<Symbol> symbol = input.type.dim(axis).asSymbol();
      if (!symbol) continue;
      SymbolSource& source = interface.symbols.at(symbol->id);
      if (source.input < 0 && !source.isCarried)
        source = {count(interface.inputs), axis, source.next};
    }
    interface.inputs.push_back({input.name, input.type});
    interface.inputPositions.push_back(position);
  }
  for (int position = 0; position < count(graph.outputs()); ++position) {
    if (std::ranges::count(module.states, position, &State::output) > 0) continue;
    const Output& output = graph.outputs()[position];
    interface.outputs.push_back({output.name, typeOfOutput(graph, output)});
    interface.outputPositions.push_back(position);
  }
  for (const auto& [name, symbol, isDataDependent] : module.ranges.dimensions) {
    const SymbolSource& source = interface.symbols[symbol.id];
    require(source.input >= 0 || source.isCarried || isDataDependent,
            "no input that a caller passes has dimension {}; give it one value", quote(name));
  }
  return interface;
}

Point pointOf(const std::vector<Dimension>& dimensions, const std::vector<NamedType>& inputs,
              const std::vector<Shape>& shapes, Point fallback) {
  Point point = std::move(fallback);
  while (point.size() < dimensions.size()) {
    const Dimension& dimension = dimensions[point.size()];
    const Interval& range = dimension.symbol.range;
    point.push_back(dimension.isDataDependent ? range.middle() : range.lowest);
  }
  std::vector<Symbol> known;
  // The plain dimensions first, and then sums in which one is left to find.
  for (const bool isPlain : {true, false}) {
    for (int i = 0; i < count(inputs); ++i) {
      for (int axis = 0; axis < std::min(count(inputs[i].type.varying), count(shapes[i])); ++axis) {
        const Dim dim = inputs[i].type.dim(axis);
        const Dim rest = dim.substitute(
            [&](const Symbol& one) { return contains(known, one) ? point[one.id] : Dim(one); });
        const std::optional<Symbol> symbol = (rest - rest.constant()).asSymbol();
        if (!symbol || (isPlain && dim != Dim(*symbol))) continue;
        point[symbol->id] = shapes[i][axis] - rest.constant();
        known.push_back(*symbol);
      }
    }
  }
  for (const auto& [name, symbol, isDataDependent] : dimensions) {
    require(
        point[symbol.id] >= symbol.range.lowest && point[symbol.id] <= symbol.range.highest,
        "dimension {} is {}, outside its range of {}..{}; give a shape within it, or a wider range",
        quote(name), point[symbol.id], symbol.range.lowest, symbol.range.highest);
  }
  for (int i = 0; i < count(inputs); ++i) {
    const Shape wanted = inputs[i].type.dims().at(point);
    require(shapes[i] == wanted, "input {} has the shape {}, but the other inputs ask for {}",
            quote(inputs[i].name), print(shapes[i]), print(wanted));
  }
  return point;
}

bool isCache(const Graph& graph, const State& state) {
  const Node& next = graph[graph.outputs()[state.output].node];
  return next.op == "append" && next.inputs[0] == graph.inputs()[state.input];
}

}  // namespace hone
