#include "compiler/codegen/c/c_compiler.h"

#include "compiler/codegen/c/runtime_sources.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/target/cpu.h"

namespace hone {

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

}  // namespace hone
