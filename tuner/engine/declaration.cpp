#include "tuner/engine/declaration.h"

namespace hone {
namespace {

using Port = Declaration::Port;

Json portsAsJson(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json axes = port.axes ? Json::array() : Json();
    for (const auto& [extent, name] : port.axes.value_or(std::vector<ModelSummary::Axis>()))
      axes.push_back(extent >= 0 ? Json(extent) : Json(name));
    list.push_back({{"name", port.name}, {"dtype", port.dtype}, {"shape", axes}});
  }
  return list;
}

std::vector<Port> portsFrom(const Json& list) {
  std::vector<Port> ports;
  for (const Json& entry : list) {
    std::vector<ModelSummary::Axis> axes;
    for (const Json& axis : entry.at("shape"))
      axes.push_back(axis.is_string() ? ModelSummary::Axis{-1, axis} : ModelSummary::Axis{axis});
    ports.push_back({entry.at("name"), "", entry.at("dtype")});
    if (!entry.at("shape").is_null()) ports.back().axes = std::move(axes);
  }
  return ports;
}

std::vector<Port> portsOf(const std::vector<NamedType>& tensors, const Ranges& ranges) {
  std::vector<Port> ports;
  for (const auto& [name, type] : tensors) {
    std::vector<ModelSummary::Axis> axes;
    for (const Dim& dim : type.dims()) {
      axes.push_back(dim.varies() ? ModelSummary::Axis{-1, ranges.describe(dim)}
                                  : ModelSummary::Axis{dim.constant()});
    }
    ports.push_back({name, "", std::string(info(type.dtype).name), axes});
  }
  return ports;
}

}  // namespace

Declaration Declaration::of(const ModelFile& file) {
  const ModelSummary summary = file.summary();
  Declaration declaration{summary.inputs, summary.outputs, summary.metadata};
  for (const auto& [type, uses] : summary.operators) declaration.operators.insert(type);
  declaration.dataLocations = file.dataLocations();
  return declaration;
}

Declaration Declaration::of(const Manifest& manifest) {
  if (!manifest.model.empty()) return from(parseJson(manifest.model));
  const Ranges ranges{manifest.dimensions};
  return {portsOf(manifest.inputs, ranges), portsOf(manifest.outputs, ranges)};
}

Declaration Declaration::from(const Json& json) {
  return readingJson([&] {
    Declaration declaration{
        portsFrom(json.at("inputs")),
        portsFrom(json.at("outputs")),
        {json.at("producer"), json.at("graph_name"), json.at("domain"), json.at("description"),
         json.at("graph_description"), json.at("version")}};
    json.at("properties").get_to(declaration.metadata.properties);
    json.at("operators").get_to(declaration.operators);
    json.at("data").get_to(declaration.dataLocations);
    return declaration;
  });
}

Json Declaration::asJson() const {
  return {{"inputs", portsAsJson(inputs)},
          {"outputs", portsAsJson(outputs)},
          {"producer", metadata.producer},
          {"graph_name", metadata.graphName},
          {"domain", metadata.domain},
          {"description", metadata.description},
          {"graph_description", metadata.graphDescription},
          {"version", metadata.version},
          {"properties", metadata.properties},
          {"operators", operators},
          {"data", dataLocations}};
}

}  // namespace hone
