#include "compiler/package/package_members.h"

#include <fmt/chrono.h>

#include <cstdlib>
#include <set>

#include "compiler/codegen/c/runtime_sources.h"
#include "compiler/package/linker.h"
#include "compiler/package/model_header.h"
#include "compiler/package/static_source.h"
#include "compiler/package/step_source.h"
#include "compiler/runtime/params.h"
#include "compiler/support/files.h"
#include "compiler/support/json.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kModelLibraryVersion = 7;

std::string externalSource(const RuntimeModule& external, const Manifest& manifest) {
  return fmt::format("#define HONE_SYMBOL(name) {}##name\n{}", symbolPrefix(manifest.module),
                     external.bytes);
}

/// With link-params, the parameter file is its header alone.
PackageMember paramsMember(const PackageParts& model, std::string name) {
  if (model.manifest.linkParams) return {std::move(name), model.executables[0].paramsHeader};
  return {std::move(name), model.params};
}

std::string constantsOf(const PackageParts& model) {
  return model.params->read(HONE_PARAMS_HEADER_BYTES, SIZE_MAX);
}

void fillLinkedConstants(std::string& library, const PackageParts& model) {
  const size_t at = library.find(markOfLinkedConstants(model.executables[0]));
  const std::string constants = constantsOf(model);
  require(at != std::string::npos && constants.size() <= library.size() - at, ErrorKind::System,
          "the C compiler has left no room for the constants; build without link-params");
  constants.copy(&library[at], constants.size());
}

Json describeTensors(const std::vector<NamedType>& tensors, int64_t& totalBytes) {
  Json described = Json::object();
  for (const auto& [name, type] : tensors) {
    described[name] = {{"dtype", info(type.dtype).name}, {"size", type.bytes()}};
    totalBytes += type.bytes();
  }
  return described;
}

std::string modelLibraryMetadata(const PackageParts& model) {
  const Manifest& manifest = model.manifest;
  int64_t ioBytes = 0;
  Json main{{"device", 1},
            {"workspace_size_bytes", manifest.workspaceBytes},
            {"constants_size_bytes", model.executables[0].constantBytes},
            {"inputs", describeTensors(manifest.inputs, ioBytes)},
            {"outputs", describeTensors(manifest.outputs, ioBytes)}};
  main["io_size_bytes"] = ioBytes;
  Json dependencies = Json::array();
  for (const RuntimeModule& external : model.module.modules)
    dependencies.push_back({{"short_name", external.name}});
  // Not the clock's time, so that equal inputs give equal archives.
  const char* epoch = std::getenv("SOURCE_DATE_EPOCH");
  const std::time_t time =
      std::clamp<int64_t>(parseInteger(epoch != nullptr ? epoch : "").value_or(0), 0, UINT32_MAX);
  const Json described{
      {"model_name", manifest.module},
      {"export_datetime", fmt::format("{:%Y-%m-%d %H:%M:%S}Z", fmt::gmtime(time))},
      {"memory",
       {{"functions", {{"main", Json::array({main})}, {"operator_functions", Json::array()}}}}},
      {"target", Json::array({manifest.target})},
      {"executors", Json::array({manifest.executor})},
      {"style", "full-model"},
      {"external_dependencies", dependencies}};
  return printJson({{"modules", {{manifest.module, described}}}, {"version", kModelLibraryVersion}},
                   true) +
         "\n";
}

}  // namespace

std::string kernelSource(const Executable& executable) {
  std::string text = runtimeSource("kernel_prelude.h");
  for (const CompiledKernel* kernel : executable.kernels) text += kernel->source;
  return text;
}

std::vector<PackageMember> sharedLibraryMembers(const PackageParts& model) {
  const auto& [module, target, executables, manifest, params] = model;
  const Executable& executable = executables[0];
  const bool isStatic = manifest.runtime == "crt";
  const StaticSource aot(executable, manifest, module);
  std::string header = modelHeader(manifest);
  std::string source = isStatic ? "#include \"cpu_features.h\"\n" : "#include \"executor.h\"\n";
  source += "#include \"params.h\"\n#include \"status_text.h\"\n" + stepFunctions(executable) +
            stepMessages(executable);
  if (manifest.linkParams) source += linkedConstants(executable, target);
  source +=
      "#pragma GCC visibility push(default)\n#include \"mod.h\"\n#pragma GCC visibility pop\n";
  if (isStatic || manifest.executor == "aot") {
    header += "\n" + aot.header(false);
    source += "#include \"static_executor.h\"\n" + aot.source();
  }
  source += "#pragma GCC visibility push(default)\n";
  source +=
      isStatic ? aot.hostedInterface() : modelSource(executables, module.ranges, manifest, target);
  source += verifySource(executable, manifest);
  const TempFolder folder;
  writeFile(folder / "mod.h", header);
  writeFile(folder / "mod.c", source);

  std::vector<std::string> sources{"mod.c"};
  for (const RuntimeModule& external : module.modules) {
    sources.push_back(fmt::format("external{}.c", sources.size()));
    writeFile(folder / sources.back(), externalSource(external, manifest));
  }
  std::vector<std::string_view> objects;
  // Kernels that come to the same code have the same symbols.
  std::set<std::string_view> symbols;
  for (const Executable& variant : executables) {
    for (const CompiledKernel* kernel : variant.kernels) {
      if (symbols.insert(kernel->phases.at(0).symbol).second) objects.push_back(kernel->object);
    }
  }
  std::string library =
      linkModel(folder.path(), sources, objects, target, !isStatic, hasRoutines(executable));
  if (manifest.linkParams) fillLinkedConstants(library, model);
  manifest.libraryHash = stableHash(library);
  manifest.paramsChecksum = fmt::format(
      "{:016x}", manifest.linkParams ? hone_params_sum(executable.paramsHeader.data(), nullptr, 0)
                                     : executable.paramsChecksum);
  std::vector<PackageMember> members;
  members.emplace_back("mod.so", std::move(library));
  members.emplace_back("mod.h", std::move(header));
  members.push_back(paramsMember(model, "mod.params"));
  return members;
}

std::vector<PackageMember> modelLibraryMembers(const PackageParts& model) {
  const std::string& name = model.manifest.module;
  std::vector<PackageMember> members;
  const auto add = [&](const std::string& member, std::string_view content) {
    members.emplace_back(member, std::string(content));
  };
  int files = 0;
  const auto addCode = [&](bool isSource, std::string_view content) {
    add(fmt::format("codegen/host/{}/{}_lib{}.{}", isSource ? "src" : "lib", name, files++,
                    isSource ? 'c' : 'o'),
        content);
  };
  add("metadata.json", modelLibraryMetadata(model));
  const StaticSource aot(model.executables[0], model.manifest, model.module);
  add("codegen/host/include/" + aot.headerName(), aot.header(true));
  std::string source =
      fmt::format("#include \"{}\"\n\n{}", aot.headerName(), runtimeSource("static_executor.h"));
  if (model.manifest.linkParams) source += aot.constantArray(constantsOf(model));
  addCode(true, source + stepFunctions(model.executables[0]) + aot.source() + aot.resetSource());
  if (model.target.isC()) addCode(true, kernelSource(model.executables[0]));
  for (const CompiledKernel* kernel : model.executables[0].kernels) {
    if (!model.target.isC()) addCode(false, kernel->object);
  }
  for (const RuntimeModule& external : model.module.modules)
    addCode(true, externalSource(external, model.manifest));
  members.push_back(paramsMember(model, fmt::format("parameters/{}.params", name)));
  add(fmt::format("src/{}.relay", name), print(model.module, Metadata::Omitted));
  return members;
}

}  // namespace hone
