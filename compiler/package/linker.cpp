#include "compiler/package/linker.h"

#include <unistd.h>

#include <cstdlib>

#include "compiler/codegen/c/c_compiler.h"
#include "compiler/codegen/c/runtime_sources.h"
#include "compiler/runtime/glibc/oldest_glibc.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/target/cpu.h"

namespace hone {
namespace {

std::string linkObjects(const std::string& folder, const std::vector<std::string_view>& objects,
                        const Target& target, std::vector<std::string> arguments) {
  // Listed in a file, since a large model's objects would overflow a command line.
  std::string names;
  for (int i = 0; i < count(objects); ++i) {
    writeFile(fmt::format("{}/k{}.o", folder, i), objects[i]);
    names += fmt::format("k{}.o\n", i);
  }
  writeFile(folder + "/objects", names);
  arguments.insert(arguments.begin(), {"-shared", "-o", "mod.so", "@objects"});
  runCompiler(target, std::move(arguments), folder);
  return readFile(folder + "/mod.so");
}

/// hone holds the runtime compiled for its own machine, which saves most of the C compiler's time.
bool suitsPrebuiltRuntime(const Target& target) {
  return target.compiler.empty() && target.compilerOptions.empty() &&
         (target.isC() || target.triple == hostTriple());
}

bool linksToGlibc(const Target& target) {
  // Nothing says which machine a cross compiler for the c target builds for.
  if (target.isC()) return target.compiler.empty() && hostTriple().ends_with("-gnu");
  return target.triple.ends_with("-gnu");
}

/// The arguments that link the runtime, whose files are in `folder`.
std::vector<std::string> runtimeArguments(const std::string& folder, const Target& target,
                                          bool hasThreads) {
#define HONE_WRAP(name) ",--wrap=" #name ",--wrap=" #name "f"
  constexpr const char* kWraps = "-Wl" HONE_MATH_FUNCTIONS(HONE_WRAP, HONE_WRAP);
#undef HONE_WRAP
  const bool isPrebuilt = suitsPrebuiltRuntime(target);
  std::vector<std::string> arguments{"cpu_features", "params", "status_text"};
  if (hasThreads)
    arguments.insert(arguments.end(),
                     {"executor", "mapping", "pool", "quota", "shared_params", "sites"});
  if (linksToGlibc(target)) arguments.emplace_back("oldest_math");
  for (std::string& name : arguments) name += isPrebuilt ? ".o" : ".c";
  if (!linksToGlibc(target)) return arguments;
  arguments.insert(arguments.end(), {"-Wl,--gc-sections", kWraps});
  if (!hasThreads) return arguments;
  if (!isPrebuilt) runCompiler(target, {"@oldest_threads.flags"}, folder);
  arguments.emplace_back("oldest_threads.so");
  return arguments;
}

std::vector<std::string_view> objectsOf(const std::vector<const CompiledKernel*>& kernels) {
  std::vector<std::string_view> objects(kernels.size());
  std::ranges::transform(kernels, objects.begin(), &CompiledKernel::object);
  return objects;
}

}  // namespace

bool canLink(const Target& target) {
  if (target.isC()) return !target.isBareMetal;
  if (!target.compiler.empty() || target.triple == hostTriple()) return true;
  const char* path = std::getenv("PATH");
  return std::ranges::any_of(
      split(path != nullptr ? path : "", ":"), [&](const std::string& folder) {
        return access((folder + "/" + compilerFor(target)).c_str(), X_OK) == 0;
      });
}

std::string linkModel(const std::string& folder, const std::vector<std::string>& sources,
                      const std::vector<std::string_view>& objects, const Target& target,
                      bool hasThreads, bool hasRoutines) {
  writeFile(
      folder + "/exports",
      "{ global: hone_*_create; hone_*_run; hone_*_destroy; hone_*_error; hone_*_internal_profile;"
      " hone_*_internal_open; hone_*_internal_state; hone_*_internal_sites;"
      " hone_*_run_shaped; hone_*_output_shapes; hone_*_internal_profile_shaped; hone_*_reset;"
      " hone_*_result_shapes; hone_*_truncate; hone_*_variant; hone_*_verify; hone_*_invoke; "
      "tvmgen_*_run; "
      "tvmgen_*___tvm_main__; tvmgen_*_params; "
      "TVMSystemLib*; local: "
      "*; };\n");
  for (const RuntimeFile& file : runtimeFiles())
    writeFile(fmt::format("{}/{}", folder, file.name), file.bytes);
  std::vector<std::string> arguments{"@runtime.flags", hasRoutines ? "-O3" : "-O1",
                                     "-Wl,--version-script=exports,-z,defs"};
  arguments.insert(arguments.end(), sources.begin(), sources.end());
  std::ranges::move(runtimeArguments(folder, target, hasThreads), std::back_inserter(arguments));
  arguments.insert(arguments.end(), {"-Wl,--as-needed", "-lm"});
  return linkObjects(folder, objects, target, std::move(arguments));
}

std::string linkKernels(const std::vector<const CompiledKernel*>& kernels, const Target& target) {
  // The worker lends a kernel the functions of libm and libgcc that it calls.
  return linkObjects(TempFolder().path(), objectsOf(kernels), target,
                     {"-nostdlib", "-fno-use-linker-plugin", "-w"});
}

}  // namespace hone
