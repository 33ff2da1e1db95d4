#include "compiler/package/manifest.h"

#include "compiler/support/json.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Only a package whose extents vary needs the second.
constexpr int kFixedFormat = 1;
constexpr int kFormat = 2;

Json toJson(const std::vector<NamedType>& tensors) {
  Json list = Json::array();
  for (const auto& [name, type] : tensors) {
    list.push_back({{"name", name}, {"dtype", info(type.dtype).name}, {"shape", type.shape}});
    for (const Dim& dim : type.varying) list.back()["extents"].push_back(print(dim));
  }
  return list;
}

Dims extentsFrom(const Json& formulas, const std::vector<Dimension>& dimensions) {
  const DimLookup lookUp = [&](std::string_view name) -> std::optional<Dim> {
    for (const Dimension& one : dimensions) {
      if (print(Dim(one.symbol)) == name) return Dim(one.symbol);
    }
    return std::nullopt;
  };
  Dims extents;
  for (const std::string formula : formulas) {
    const std::optional<Dim> extent = parseDim(formula, lookUp);
    if (!extent) fail("mod.json has {} for an extent; compile the model again", quote(formula));
    extents.push_back(*extent);
  }
  return extents;
}

std::vector<NamedType> tensorsFrom(const Json& list, const std::vector<Dimension>& dimensions) {
  std::vector<NamedType> tensors;
  for (const Json& entry : list) {
    const std::string name = entry.at("dtype");
    const DTypeInfo* type = findDType(name);
    require(type != nullptr, "mod.json names an unknown type {}", quote(name));
    tensors.push_back({entry.at("name"), {type->dtype, entry.at("shape").get<Shape>()}});
    if (entry.contains("extents"))
      tensors.back().type =
          TensorType::of(type->dtype, extentsFrom(entry.at("extents"), dimensions));
    checkShape(tensors.back().type.shape);
  }
  return tensors;
}

}  // namespace

std::string print(const Manifest& manifest) {
  Json calls = Json::array();
  for (const CallInfo& call : manifest.calls)
    calls.push_back({{"name", call.name}, {"flops", call.flops}});
  Json json{
      {"format", manifest.dimensions.empty() ? kFixedFormat : kFormat},
      {"module", manifest.module},
      {"triple", manifest.triple},
      {"target", manifest.target},
      {"executor", manifest.executor},
      {"runtime", manifest.runtime},
      {"link_params", manifest.linkParams},
      {"inputs", toJson(manifest.inputs)},
      {"outputs", toJson(manifest.outputs)},
      {"calls", calls},
      {"workspace_bytes", manifest.workspaceBytes},
      {"library_hash", manifest.libraryHash},
      {"params_checksum", manifest.paramsChecksum},
      {"tasks", parseJson(manifest.tasks)},
  };
  for (const auto& [name, symbol, isDataDependent] : manifest.dimensions)
    json["dimensions"].push_back({{"name", name},
                                  {"min", symbol.range.lowest},
                                  {"max", symbol.range.highest},
                                  {"measured", isDataDependent}});
  if (!manifest.states.empty()) json["states"] = manifest.states;
  if (!manifest.variants.empty()) json["variants"] = manifest.variants;
  if (!manifest.model.empty()) json["model"] = parseJson(manifest.model);
  return printJson(json, true) + "\n";
}

Manifest parseManifest(std::string_view text) try {
  Result<Json> parsed = attempt([&] { return parseJson(text); });
  if (!parsed) fail(ErrorKind::Damaged, "mod.json is damaged: {}", parsed.reason());
  const Json& json = *parsed;
  require(json.contains("format"), "this is not a hone package; make one with hone compile");
  require(json.at("format").get<int>() <= kFormat, "a newer hone wrote this package; upgrade hone");
  std::vector<Dimension> dimensions;
  for (const Json& entry : json.value("dimensions", Json::array()))
    dimensions.push_back({entry.at("name"),
                          {count(dimensions), {entry.at("min"), entry.at("max")}},
                          entry.value("measured", false)});
  Manifest manifest{.module = json.at("module"),
                    .triple = json.at("triple"),
                    .target = json.at("target"),
                    .executor = json.at("executor"),
                    .runtime = json.at("runtime"),
                    .linkParams = json.at("link_params"),
                    .inputs = tensorsFrom(json.at("inputs"), dimensions),
                    .outputs = tensorsFrom(json.at("outputs"), dimensions),
                    .dimensions = dimensions,
                    .states = json.value("states", std::vector<std::string>()),
                    .variants = json.value("variants", std::vector<std::string>()),
                    .workspaceBytes = json.at("workspace_bytes"),
                    .libraryHash = json.at("library_hash"),
                    .paramsChecksum = json.value("params_checksum", ""),
                    .tasks = printJson(json.value("tasks", Json::array())),
                    .model = json.contains("model") ? printJson(json.at("model")) : ""};
  for (const Json& call : json.at("calls"))
    manifest.calls.push_back({call.at("name"), call.at("flops")});
  return manifest;
} catch (const Json::exception& error) {
  fail(ErrorKind::Damaged, "mod.json is damaged ({}); compile the model again",
       quote(error.what()));
}

}  // namespace hone
