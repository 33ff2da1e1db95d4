#include "compiler/frontend/tflite/part.h"

#include <set>
#include <variant>

#include "compiler/frontend/choices.h"

namespace hone {
namespace {

void renamePorts(std::vector<TflitePart::Port>& ports,
                 const flatbuffers::Vector<flatbuffers::Offset<tfl::Port>>* names) {
  for (int i = 0; i < sizeOf(names); ++i) {
    const auto port = std::ranges::find(ports, names->Get(i)->tensor(), &TflitePart::Port::tensor);
    if (port != ports.end()) port->name = flatbuffers::GetString(names->Get(i)->name());
  }
}

TflitePart partOfSignature(const tfl::Model& model, const std::string& key) {
  const std::vector<std::string> keys = signaturesOf(model);
  require(!keys.empty(), "--signature: the model has no signatures; leave the flag out");
  const auto found = std::ranges::find(keys, key);
  require(found != keys.end(), "--signature: the model has no signature {}; {}", quote(key),
          suggestNearest(key, keys));
  const tfl::Signature& signature = entry(model.signatures(), found - keys.begin(), "signature");
  TflitePart part(entry(model.subgraphs(), signature.subgraph(), "subgraph"));
  renamePorts(part.inputs, signature.inputs());
  renamePorts(part.outputs, signature.outputs());
  return part;
}

std::string noticeOfSignatures(const tfl::Model& model) {
  std::string taken = "the first subgraph";
  std::vector<std::string> others;
  for (const tfl::Signature* signature : *model.signatures()) {
    const std::string key = quote(flatbuffers::GetString(signature->key()));
    if (signature->subgraph() == 0) taken = "the signature " + key;
    if (signature->subgraph() != 0) others.push_back(key);
  }
  return fmt::format("this takes {}; the file also has {}, which --signature picks", taken,
                     join(others, ", "));
}

Shape subgraphsCalledBy(const std::string& type, const tfl::Operator& op) {
  if (type == "IF")
    return {optionsOf<tfl::If>(op).then_graph(), optionsOf<tfl::If>(op).else_graph()};
  if (type == "WHILE")
    return {optionsOf<tfl::While>(op).condition_graph(), optionsOf<tfl::While>(op).body_graph()};
  if (type == "STABLEHLO_COMPOSITE") return {decompositionOf(op)};
  return type == "CALL_ONCE" ? Shape{optionsOf<tfl::CallOnce>(op).subgraph()} : Shape();
}

/// A tensor by its number, or a resource variable by its name.
using Place = std::variant<int64_t, std::string>;

struct Accesses {
  std::vector<Place> read;
  std::vector<Place> written;
};

/// Adds what `op` itself, which is in `part`, does to a resource variable.
void addResourceAccess(const tfl::Model& model, const TflitePart& part, const tfl::Operator& op,
                       Accesses& accesses) {
  const std::string type = typeOf(model, op);
  if ((type != "READ_VARIABLE" && type != "ASSIGN_VARIABLE") || sizeOf(op.inputs()) == 0) return;
  for (const tfl::Operator* handle : part.operators) {
    if (contains(listOf(handle->outputs()), op.inputs()->Get(0)))
      (type == "READ_VARIABLE" ? accesses.read : accesses.written)
          .emplace_back(variableOf(*handle));
  }
}

Accesses accessesOf(const tfl::Model& model, const TflitePart& part, const tfl::Operator& op) {
  Accesses accesses;
  for (const int64_t tensor : listOf(op.outputs())) accesses.written.emplace_back(tensor);
  const bool isRecurrent =
      typeOf(model, op) == "SVDF" || typeOf(model, op).starts_with("UNIDIRECTIONAL");
  for (const int64_t tensor : listOf(op.inputs())) {
    accesses.read.emplace_back(tensor);
    if (isRecurrent && tensor >= 0 && entry(part.graph->tensors(), tensor, "tensor").is_variable())
      accesses.written.emplace_back(tensor);
  }
  addResourceAccess(model, part, op, accesses);
  for (const int64_t subgraph : subgraphsCalledBy(typeOf(model, op), op)) {
    for (const TflitePart& called :
         partsBehind(model, TflitePart(entry(model.subgraphs(), subgraph, "subgraph")))) {
      for (const tfl::Operator* inner : called.operators)
        addResourceAccess(model, called, *inner, accesses);
    }
  }
  return accesses;
}

/// A variable that is read needs what assigns it too, which may come later.
void keepNeededOperators(const tfl::Model& model, TflitePart& part) {
  std::map<const tfl::Operator*, Accesses> accesses;
  for (const tfl::Operator* op : part.operators) accesses[op] = accessesOf(model, part, *op);
  std::set<Place> needed;
  for (const TflitePart::Port& output : part.outputs) needed.insert(output.tensor);
  const auto isNeeded = [&](const tfl::Operator* op) {
    return typeOf(model, *op) == "CALL_ONCE" ||
           std::ranges::any_of(accesses[op].written,
                               [&](const Place& place) { return needed.contains(place); });
  };
  for (size_t known = 0; std::exchange(known, needed.size()) != needed.size();) {
    for (auto op = part.operators.rbegin(); op != part.operators.rend(); ++op) {
      if (isNeeded(*op)) needed.insert(accesses[*op].read.begin(), accesses[*op].read.end());
    }
  }
  std::erase_if(part.operators, std::not_fn(isNeeded));
  std::erase_if(part.inputs,
                [&](const TflitePart::Port& input) { return !needed.contains(input.tensor); });
}

void cutPart(const tfl::Model& model, TflitePart& part,
             const std::vector<std::string>& outputNames) {
  std::vector<TflitePart::Port> ports = std::exchange(part.outputs, {});
  for (int i = 0; i < sizeOf(part.graph->tensors()); ++i)
    ports.push_back({nameOf(*part.graph, i), i});
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &TflitePart::Port::name);
  for (const std::string& name : chosenOutputs(outputNames, names))
    part.outputs.push_back(*std::ranges::find(ports, name, &TflitePart::Port::name));
  keepNeededOperators(model, part);
}

}  // namespace

TflitePart::TflitePart(const tfl::Subgraph& graph) : graph(&graph) {
  std::set<std::string> taken;
  for (const int64_t tensor : listOf(graph.inputs())) {
    std::string name = nameOf(graph, tensor);
    if (!taken.insert(name).second) name += fmt::format("_{}", tensor);
    inputs.push_back({name, tensor});
  }
  for (const int64_t tensor : listOf(graph.outputs()))
    outputs.push_back({nameOf(graph, tensor), tensor});
  for (int i = 0; i < sizeOf(graph.operators()); ++i)
    operators.push_back(graph.operators()->Get(i));
}

std::vector<std::string> signaturesOf(const tfl::Model& model) {
  std::vector<std::string> keys(sizeOf(model.signatures()));
  for (int i = 0; i < count(keys); ++i)
    keys[i] = flatbuffers::GetString(model.signatures()->Get(i)->key());
  return keys;
}

TflitePart choosePart(const tfl::Model& model, const ImportOptions& options,
                      std::vector<std::string>& warnings) {
  TflitePart part = options.signature.empty() ? TflitePart(entry(model.subgraphs(), 0, "subgraph"))
                                              : partOfSignature(model, options.signature);
  if (options.signature.empty() && sizeOf(model.signatures()) > 1)
    warnings.push_back(noticeOfSignatures(model));
  if (!options.outputNames.empty()) cutPart(model, part, options.outputNames);
  return part;
}

std::vector<TflitePart> partsBehind(const tfl::Model& model, const TflitePart& part) {
  std::vector<TflitePart> parts{part};
  std::set<int64_t> seen;
  for (size_t next = 0; next < parts.size(); ++next) {
    for (const tfl::Operator* op : std::vector(parts[next].operators)) {
      for (const int64_t subgraph : subgraphsCalledBy(typeOf(model, *op), *op)) {
        if (seen.insert(subgraph).second)
          parts.emplace_back(entry(model.subgraphs(), subgraph, "subgraph"));
      }
    }
  }
  return parts;
}

}  // namespace hone
