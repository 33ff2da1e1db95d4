#include "compiler/codegen/linker.h"

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/target/cpu.h"

namespace hone {
namespace {

/// This machine's C compiler, or a cross compiler by Debian's name for it.
std::string compilerFor(const Target& target) {
  if (target.triple == hostTriple()) return "cc";
  constexpr std::string_view kVendor = "-unknown";
  std::string prefix = target.triple;
  return prefix.erase(prefix.find(kVendor), kVendor.size()) + "-gcc";
}

void link(const std::string& folder, const std::vector<const CompiledKernel*>& kernels,
          const Target& target, const std::vector<std::string>& arguments) {
  // Listed in a file, since a large model's objects would overflow a command line.
  std::string objects;
  for (int i = 0; i < count(kernels); ++i) {
    writeFile(fmt::format("{}/k{}.o", folder, i), kernels[i]->object);
    objects += fmt::format("k{}.o\n", i);
  }
  writeFile(folder + "/objects", objects);
  std::vector<std::string> command{compilerFor(target), "-shared", "-o", "mod.so", "@objects"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  runProgram(command, folder);
}

}  // namespace

void linkModel(const std::string& folder, const std::vector<const CompiledKernel*>& kernels,
               const Target& target) {
  writeFile(folder + "/exports", "{ global: hone_*; local: *; };\n");
  std::vector<std::string> arguments{"-std=gnu11", "-O1",
                                     "-fPIC",      "-fvisibility=hidden",
                                     "-pthread",   "-Wl,--version-script=exports,-z,defs",
                                     "mod.c"};
  for (const SourceFile& source : runtimeSources()) {
    writeFile(fmt::format("{}/{}", folder, source.name), source.text);
    if (source.name.ends_with(".c")) arguments.emplace_back(source.name);
  }
  arguments.insert(arguments.end(), {"-Wl,--as-needed", "-lm"});
  link(folder, kernels, target, arguments);
}

std::string linkKernels(const std::vector<const CompiledKernel*>& kernels, const Target& target) {
  const TempFolder folder;
  // The worker lends a kernel the functions of libm and libgcc that it calls.
  link(folder.path(), kernels, target, {"-nostdlib", "-fno-use-linker-plugin", "-w"});
  return readFile(folder / "mod.so");
}

}  // namespace hone
