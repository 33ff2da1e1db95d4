#include "compiler/frontend/compose/collections.h"

#include "compiler/frontend/compose/shapes.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr std::string_view kCollectionName = "collection";

Value addCollection(Builder& builder, Attrs form, const Values& parts) {
  Node node{.kind = Node::Kind::Composite,
            .type = {DType::Bool, {0}},
            .attrs = std::move(form),
            .name = std::string(kCollectionName)};
  for (const Value& part : parts) node.inputs.push_back(part.id());
  return builder[builder.graph.add(std::move(node))];
}

}  // namespace

Value collectionOf(Builder& builder, Collection kind, const Values& parts) {
  return addCollection(builder, {{"kind", {static_cast<int64_t>(kind)}}}, parts);
}

Value newGrowingSequence(Builder& builder) {
  return addCollection(
      builder,
      {{"kind", {static_cast<int64_t>(Collection::Growing)}}, {"origin", {builder.graph.size()}}},
      {});
}

Value withParts(const Value& collection, const Values& parts) {
  return addCollection(collection.builder(), collection.node().attrs, parts);
}

bool isSameForm(const Value& a, const Value& b) {
  return isCollection(a) && isCollection(b) && a.node().attrs == b.node().attrs;
}

bool isCollection(const Value& value) {
  return value.node().kind == Node::Kind::Composite && value.node().name == kCollectionName;
}

bool isCollection(const Value& value, Collection kind) {
  return isCollection(value) && value.node().attrs.at("kind")[0] == static_cast<int64_t>(kind);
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
