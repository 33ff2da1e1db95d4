// Sequences and optionals.

#include "compiler/frontend/compose/collections.h"

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

Value sequenceOf(const OnnxNode& node, const Values& elements) {
  for (const Value& element : elements)
    require(element && !isCollection(element), "a sequence holds only tensors");
  return collectionOf(node.builder, Collection::Sequence, elements);
}

/// Of input `position`, among `places` of a sequence of `length`. The last if it is absent.
int64_t placeIn(const OnnxNode& node, int position, int64_t length, int64_t places) {
  const int64_t given = node.has(position) ? node.constantInteger(position) : places - 1;
  const int64_t place = given < 0 ? given + length : given;
  require(place >= 0 && place < places, "position {} is not within a sequence of {}", given,
          length);
  return place;
}

Value stackOf(const Value& sequence) {
  return isCollection(sequence, Collection::Stacked) ? partsOf(sequence)[0]
                                                     : stack(elementsOf(sequence), 0);
}

Value convertSequenceAt(OnnxNode& node) {
  if (node[1].isKnown() && !isCollection(node[0], Collection::Stacked)) {
    const Values elements = elementsOf(node[0]);
    return elements[placeIn(node, 1, count(elements), count(elements))];
  }
  const Value rows = withContext("a position that varies needs tensors of one shape",
                                 [&] { return stackOf(node[0]); });
  node.builder.checkIndices(node[1], {rows.dim(0)});
  return rows.gather(0, node[1].reshape({}));
}

Value convertSequenceInsert(OnnxNode& node) {
  if (isCollection(node[0], Collection::Growing) && !node.has(2)) {
    Values appended = partsOf(node[0]);
    appended.push_back(node[1]);
    return withParts(node[0], appended);
  }
  if (isCollection(node[0], Collection::Stacked) && !node.has(2))
    return unstacked(concat({stackOf(node[0]), node[1].unsqueeze(0)}, 0));
  Values elements = elementsOf(node[0]);
  elements.insert(elements.begin() + placeIn(node, 2, count(elements), count(elements) + 1),
                  node[1]);
  return sequenceOf(node, elements);
}

Value convertSequenceErase(OnnxNode& node) {
  Values elements = elementsOf(node[0]);
  elements.erase(elements.begin() + placeIn(node, 1, count(elements), count(elements)));
  return sequenceOf(node, elements);
}

Value convertSequenceLength(OnnxNode& node) {
  return node.builder.extent(isCollection(node[0], Collection::Stacked)
                                 ? stackOf(node[0]).dim(0)
                                 : count(elementsOf(node[0])));
}

Value convertSplitToSequence(OnnxNode& node) {
  const Value x = node[0];
  const int64_t axis = normalizeAxis(node.integer("axis", 0), x.rank());
  const bool keepsAxis = node.flag("keepdims", true);
  if (!node.has(1)) return unstacked((keepsAxis ? x.unsqueeze(axis + 1) : x).moveAxis(axis, 0));
  if (node[1].rank() > 0)
    return sequenceOf(node, splitInto(x, axis, extentsOf(node[1], x.dim(axis).capacity())));
  const int64_t size = node.constantInteger(1);
  require(size > 0 && x.extent(axis) / size <= kMostNodes, "cannot split into pieces of {}", size);
  Dims sizes(x.extent(axis) / size, size);
  if (x.extent(axis) % size != 0) sizes.emplace_back(x.extent(axis) % size);
  return sequenceOf(node, splitInto(x, axis, sizes));
}

Value convertConcatFromSequence(OnnxNode& node) {
  const auto given = node.required<int64_t>("axis");
  if (node.flag("new_axis")) return stackOf(node[0]).moveAxis(0, given);
  if (!isCollection(node[0], Collection::Stacked)) return concat(elementsOf(node[0]), given);
  const Value rows = stackOf(node[0]);
  const int64_t axis = normalizeAxis(given, rows.rank() - 1);
  Dims shape = rows.dims();
  shape.erase(shape.begin());
  shape[axis] = shape[axis] * rows.dim(0);
  return rows.moveAxis(0, axis).reshape(shape);
}

Values convertSequenceMap(OnnxNode& node) {
  const auto body = node.required<Subgraph>("body");
  std::vector<Values> mapped(node.outputCount);
  for (int i = 0, length = count(elementsOf(node[0])); i < length; ++i) {
    Values inputs;
    for (int position = 0; position < count(node.inputs); ++position) {
      const Value given = node[position];
      require(!isCollection(given) || count(elementsOf(given)) == length,
              "the sequences differ in length");
      inputs.push_back(isCollection(given) ? elementsOf(given)[i] : given);
    }
    const Values results = body(inputs);
    require(results.size() == mapped.size(), "the body has {} results, not {}", results.size(),
            mapped.size());
    for (size_t j = 0; j < mapped.size(); ++j) mapped[j].push_back(results[j]);
  }
  Values sequences;
  for (const Values& elements : mapped) sequences.push_back(sequenceOf(node, elements));
  return sequences;
}

bool hasElement(const OnnxNode& node) {
  return node.has(0) && !isCollection(node[0], Collection::Nothing);
}

}  // namespace

OnnxConverters onnxCollectionConverters() {
  return {
      {"ConcatFromSequence", convertConcatFromSequence},
      {"Optional",
       [](OnnxNode& node) {
         node.ignore("type");
         return node.has(0) ? node[0] : collectionOf(node.builder, Collection::Nothing);
       }},
      {"OptionalGetElement",
       [](OnnxNode& node) {
         require(hasElement(node), "the optional is empty");
         return node[0];
       }},
      {"OptionalHasElement",
       [](OnnxNode& node) { return node.builder.scalar(DType::Bool, hasElement(node) ? 1 : 0); }},
      {"SequenceAt", convertSequenceAt},
      {"SequenceConstruct", [](OnnxNode& node) { return sequenceOf(node, node.all()); }},
      {"SequenceEmpty",
       [](OnnxNode& node) {
         node.ignore("dtype");
         return sequenceOf(node, {});
       }},
      {"SequenceErase", convertSequenceErase},
      {"SequenceInsert", convertSequenceInsert},
      {"SequenceLength", convertSequenceLength},
      {"SequenceMap", convertSequenceMap},
      {"SplitToSequence", convertSplitToSequence},
  };
}

}  // namespace hone
