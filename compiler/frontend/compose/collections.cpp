#include "compiler/frontend/compose/collections.h"

#include "compiler/frontend/compose/shapes.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr std::string_view kCollectionName = "collection";

}  // namespace

Value collectionOf(Builder& builder, Collection kind, const Values& parts) {
  Node node{.kind = Node::Kind::Composite,
            .type = {DType::Bool, {0}},
            .attrs = {{"kind", {static_cast<int64_t>(kind)}}},
            .name = std::string(kCollectionName)};
  for (const Value& part : parts) node.inputs.push_back(part.id());
  return builder[builder.graph.add(std::move(node))];
}

bool isCollection(const Value& value) {
  return value.node().kind == Node::Kind::Composite && value.node().name == kCollectionName;
}

bool isCollection(const Value& value, Collection kind) {
  return isCollection(value) && kindOfCollection(value) == kind;
}

Collection kindOfCollection(const Value& collection) {
  return static_cast<Collection>(collection.node().attrs.at("kind")[0]);
}

Values partsOf(const Value& collection) {
  Values parts;
  for (const NodeId id : collection.node().inputs) parts.push_back(collection.builder()[id]);
  return parts;
}

Values elementsOf(const Value& sequence) {
  require(isCollection(sequence), "it needs a sequence where it is given a tensor");
  require(isCollection(sequence, Collection::Sequence),
          "it needs a sequence whose length is fixed; give its dimensions one value");
  return partsOf(sequence);
}

Value unstacked(const Value& rows) {
  Builder& builder = rows.builder();
  if (rows.dim(0).varies()) return collectionOf(builder, Collection::Stacked, {rows});
  Values elements = rows.dim(0) == 0 ? Values() : splitEvenly(rows, 0, rows.extent(0));
  for (Value& element : elements) element = element.squeeze(0);
  return collectionOf(builder, Collection::Sequence, elements);
}

}  // namespace hone
