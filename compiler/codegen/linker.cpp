#include "compiler/codegen/linker.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"
#include "compiler/target/cpu.h"

namespace hone {
namespace {

/// The user's, this machine's, or a cross compiler by Debian's name for it.
std::string compilerFor(const Target& target) {
  if (!target.compiler.empty()) return target.compiler;
  if (target.isC() || target.triple == hostTriple()) return "cc";
  constexpr std::string_view kVendor = "-unknown";
  std::string prefix = target.triple;
  return prefix.erase(prefix.find(kVendor), kVendor.size()) + "-gcc";
}

void runCompiler(const Target& target, std::vector<std::string> arguments,
                 const std::string& folder) {
  arguments.insert(arguments.begin(), compilerFor(target));
  arguments.insert(arguments.end(), target.compilerOptions.begin(), target.compilerOptions.end());
  runProgram(arguments, folder);
}

void link(const std::string& folder, const std::vector<std::string_view>& objects,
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
}

}  // namespace

std::string runtimeSource(std::string_view name) {
  const auto found = std::ranges::find(runtimeSources(), name, &SourceFile::name);
  invariant(found != runtimeSources().end(), "a file of the runtime is not embedded");
  return std::string(found->text);
}

bool canLink(const Target& target) {
  if (target.isC()) return !target.isBareMetal;
  if (!target.compiler.empty() || target.triple == hostTriple()) return true;
  const char* path = std::getenv("PATH");
  return std::ranges::any_of(
      split(path != nullptr ? path : "", ":"), [&](const std::string& folder) {
        return access((folder + "/" + compilerFor(target)).c_str(), X_OK) == 0;
      });
}

std::string compileC(const std::string& source, const Target& target, bool toAssembly) {
  const TempFolder folder;
  writeFile(folder / "kernel.c", runtimeSource("kernel_prelude.h") + source);
  std::vector<std::string> arguments{"-std=c99",
                                     "-O2",
                                     "-ftree-vectorize",
                                     "-fno-math-errno",
                                     "-fno-trapping-math",
                                     "-ffp-contract=fast",
                                     toAssembly ? "-S" : "-c",
                                     "kernel.c",
                                     "-o",
                                     "result"};
  if (!target.isBareMetal) arguments.emplace_back("-fPIC");
  // Only what the library checks for when it loads.
  for (const std::string& feature : target.features) {
    if (hostTriple().starts_with("x86_64")) arguments.push_back("-m" + feature);
  }
  runCompiler(target, std::move(arguments), folder.path());
  return readFile(folder / "result");
}

void linkModel(const std::string& folder, const std::vector<std::string>& sources,
               const std::vector<std::string_view>& objects, const Target& target) {
  writeFile(
      folder + "/exports",
      "{ global: hone_*_create; hone_*_run; hone_*_destroy; hone_*_error; hone_*_internal_profile;"
      " hone_*_invoke; tvmgen_*_run; tvmgen_*___tvm_main__; tvmgen_*_params; TVMSystemLib*; local: "
      "*; };\n");
  for (const SourceFile& source : runtimeSources())
    writeFile(fmt::format("{}/{}", folder, source.name), source.text);
  std::vector<std::string> arguments{"-std=gnu11", "-O1",
                                     "-fPIC",      "-fvisibility=hidden",
                                     "-pthread",   "-Wl,--version-script=exports,-z,defs"};
  arguments.insert(arguments.end(), sources.begin(), sources.end());
  arguments.insert(arguments.end(), {"-Wl,--as-needed", "-lm"});
  link(folder, objects, target, std::move(arguments));
}

std::string linkKernels(const std::vector<const CompiledKernel*>& kernels, const Target& target) {
  const TempFolder folder;
  std::vector<std::string_view> objects(kernels.size());
  std::ranges::transform(kernels, objects.begin(), &CompiledKernel::object);
  // The worker lends a kernel the functions of libm and libgcc that it calls.
  link(folder.path(), objects, target, {"-nostdlib", "-fno-use-linker-plugin", "-w"});
  return readFile(folder / "mod.so");
}

}  // namespace hone
