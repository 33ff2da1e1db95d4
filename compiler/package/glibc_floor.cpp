#include "compiler/package/glibc_floor.h"

#include <fmt/format.h>

#include "compiler/codegen/c/c_compiler.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/target/cpu.h"

namespace hone {
namespace {

/// Those of kernels, and those that a compiler may turn them into.
constexpr std::string_view kOfOneArgument =
    "acos acosh asin asinh atan atanh cos cosh erf exp exp10 exp2 log log2 sin sinh sqrt tan tanh";
constexpr std::string_view kOfTwoArguments = "fmod pow";

/// Other C libraries have no versions.
constexpr const char* kWrapperMacros = R"(#include <stdint.h>
#ifdef __GLIBC__
#define CALLEE(name) oldest_##name
#define PIN(name) __asm__(".symver oldest_" #name "," #name "@{version}");
#else
#define CALLEE(name) __real_##name
#define PIN(name)
#endif
#define WRAP1(T, name) PIN(name) T CALLEE(name)(T); T __wrap_##name(T x) {{ return CALLEE(name)(x); }}
#define WRAP2(T, name) PIN(name) T CALLEE(name)(T, T); T __wrap_##name(T x, T y) {{ return CALLEE(name)(x, y); }}
)";

std::vector<std::string> pinMath(const std::string& folder, std::string_view version) {
  std::string source = fmt::format(kWrapperMacros, fmt::arg("version", version));
  std::string wraps = "-Wl,--gc-sections";
  for (const int arguments : {1, 2}) {
    for (const std::string& name : split(arguments == 1 ? kOfOneArgument : kOfTwoArguments, " ")) {
      source += fmt::format("WRAP{0}(double, {1})\nWRAP{0}(float, {1}f)\n", arguments, name);
      wraps += fmt::format(",--wrap={0},--wrap={0}f", name);
    }
  }
  writeFile(folder + "/oldest_math.c", source);
  return {"oldest_math.c", "-ffunction-sections", wraps};
}

/// These moved into libc with glibc 2.34. An older loader finds them only if the library says that
/// they are libpthread's, which it does when it is linked against this stand-in.
std::string pinThreads(const std::string& folder, const Target& target, std::string_view version) {
  writeFile(
      folder + "/oldest_threads.c",
      "void pthread_create(void) {}\nvoid pthread_join(void) {}\nvoid pthread_sigmask(void) {}\n");
  writeFile(folder + "/oldest_threads.map", fmt::format("{} {{ global: pthread_*; }};\n", version));
  runCompiler(target,
              {"-shared", "-fPIC", "-nostdlib", "-w", "-o", "oldest_threads.so", "oldest_threads.c",
               "-Wl,-soname,libpthread.so.0,--version-script=oldest_threads.map"},
              folder);
  return "oldest_threads.so";
}

}  // namespace

std::vector<std::string> pinOldGlibc(const std::string& folder, const Target& target,
                                     bool hasThreads) {
  // Nothing says which machine a cross compiler for the c target builds for.
  if (target.isC() && !target.compiler.empty()) return {};
  const std::string triple = target.isC() ? hostTriple() : target.triple;
  if (!triple.ends_with("-gnu")) return {};
  const std::string_view version = triple.starts_with("x86_64") ? "GLIBC_2.2.5" : "GLIBC_2.17";
  std::vector<std::string> arguments = pinMath(folder, version);
  if (hasThreads) arguments.push_back(pinThreads(folder, target, version));
  return arguments;
}

}  // namespace hone
