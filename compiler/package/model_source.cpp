#include "compiler/package/model_source.h"

#include <fmt/format.h>

#include <set>

#include "compiler/package/shape_source.h"
#include "compiler/package/step_source.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr const char* kEntryPoints = R"(
#include "mod.h"
int hone_{name}_create(const char* params_path, int threads, hone_{name}_model** out) {{
  hone_executor* executor = 0;
  const int status = hone_executor_create(&executable{best}, params_path, 0, threads, out ? &executor : 0);
  if (out) *out = (hone_{name}_model*)executor;
  return status;
}}
int hone_{name}_internal_open(const hone_host* host, hone_executor** out) {{
  return hone_executor_create(&executable{best}, 0, host, 0, out);
}}
char* hone_{name}_internal_state(void* model, int number, size_t* bytes) {{ return hone_executor_state(model, number, bytes); }}
hone_site* hone_{name}_internal_sites(void* model) {{ return hone_executor_sites(model); }}
int hone_{name}_run(hone_{name}_model* model, const void* const* inputs, void* const* outputs) {{
  return hone_executor_run((hone_executor*)model, 0, inputs, outputs, 0);
}}
int hone_{name}_internal_profile(void* model, const void* const* inputs, void* const* outputs, double* seconds) {{
  return hone_executor_run(model, 0, inputs, outputs, seconds);
}}
void hone_{name}_destroy(hone_{name}_model* model) {{ hone_executor_destroy((hone_executor*)model); }}
const char* hone_{name}_error(int status) {{
#if {varies:d}
  if (shape_error(status)) return shape_error(status);
#endif
  return step_error(status) ? step_error(status) : hone_status_text(status);
}}
#if {varies:d}
int hone_{name}_output_shapes(hone_{name}_model* model, const int64_t* const* input_shapes, int64_t* const* output_shapes) {{
  return hone_executor_output_shapes((hone_executor*)model, input_shapes, output_shapes);
}}
int hone_{name}_result_shapes(const hone_{name}_model* model, int64_t* const* output_shapes) {{
  return hone_executor_result_shapes((const hone_executor*)model, output_shapes);
}}
int hone_{name}_run_shaped(hone_{name}_model* model, const int64_t* const* input_shapes, const void* const* inputs, void* const* outputs) {{
  return hone_executor_run((hone_executor*)model, input_shapes, inputs, outputs, 0);
}}
int hone_{name}_internal_profile_shaped(void* model, const int64_t* const* input_shapes, const void* const* inputs, void* const* outputs, double* seconds) {{
  return hone_executor_run(model, input_shapes, inputs, outputs, seconds);
}}
#endif
#if {has_state:d}
int hone_{name}_reset(hone_{name}_model* model) {{
#if {has_static_state:d}
  if (!model) return static_reset(0);
#endif
  return hone_executor_reset((hone_executor*)model);
}}
#endif
#if {has_state:d} && {varies:d}
int hone_{name}_truncate(hone_{name}_model* model, int64_t length) {{ return hone_executor_truncate((hone_executor*)model, length); }}
#endif
#if {best:d}
const char* hone_{name}_variant(const hone_{name}_model* model) {{ return hone_executor_cpu((const hone_executor*)model); }}
#endif
)";

constexpr const char* kVerify = R"(
int hone_{name}_verify(const char* params_path) {{
#if {linked:d}
  (void)params_path;
  const uint64_t sum = hone_params_sum("{header}", linked_constants, {bytes});
#else
  uint64_t sum = 0;
  if (hone_params_checksum(params_path, &sum) != 0) return HONE_PARAMS_UNREADABLE;
#endif
  return sum == UINT64_C({checksum}) ? 0 : HONE_PARAMS_DAMAGED;
}}
)";

/// In the large-data section on x86, so that gigabytes of weights do not push the code's own data
/// out of reach. The C compiler gets only room for them, so they are in none of its files.
constexpr const char* kLinkedConstants = R"(
__asm__(".pushsection {section},\"a\"\n.balign {alignment}\nlinked_constants:\n.ascii \"{mark}\"\n.zero {bytes}\n.popsection");
extern const char linked_constants[] __attribute__((visibility("hidden")));
#define HONE_LINKED_CONSTANTS linked_constants
)";

std::string operandText(const hone_operand& operand) {
  return fmt::format("  {{{}, {}, {}}},\n", static_cast<int>(operand.space), operand.at,
                     operand.shift);
}

/// Writes one executable as tables, whose names end in its number.
class ExecutableTables {
 public:
  ExecutableTables(const Executable& executable, int number, const Manifest& manifest)
      : executable_(executable), number_(number), manifest_(manifest) {}

  std::string source(int cores) && {
    addCalls();
    addFeatures();
    addStates();
    if (!manifest_.dimensions.empty()) addDimensions();
    fields_ += fmt::format(
        ".workspace_bytes = {}, .constant_bytes = {}, .linked_constants = {}, .params_header = "
        "\"{}\", .params_checksum = UINT64_C({}), .cores = {}, .cpu = {}, .fallback = {}",
        executable_.workspaceBytes, executable_.constantBytes,
        manifest_.linkParams ? "linked_constants" : "0", executable_.paramsHeader,
        executable_.paramsChecksum, cores, stringLiteral(executable_.cpu),
        number_ > 0 ? fmt::format("&executable{}", number_ - 1) : "0");
    return text_ +
           fmt::format("static const hone_executable executable{} = {{{}}};\n", number_, fields_);
  }

 private:
  /// Also makes it the executable's field of that name.
  void addTable(std::string_view type, std::string_view name, const std::string& entries) {
    text_ += fmt::format("static {} const {}{}[] = {{\n{}}};\n", type, name, number_, entries);
    fields_ += fmt::format(".{0} = {0}{1}, ", name, number_);
  }

  void addPhases() {
    for (int i = 0; i < count(executable_.kernels); ++i) {
      std::string entries;
      for (const auto& [symbol, jobs] : executable_.kernels[i]->phases) {
        text_ += fmt::format("void {}(void* const*, char*, char*, int64_t);\n", symbol);
        entries += fmt::format("{{{}, {}}}, ", symbol, jobs.capacity());
      }
      text_ +=
          fmt::format("static const hone_phase phases{}_{}[] = {{{}}};\n", number_, i, entries);
    }
  }

  void addCalls() {
    addPhases();
    std::string calls;
    std::string operands;
    std::set<std::string> buffers;
    size_t mostOperands = 0;
    size_t firstOperand = 0;
    int64_t ownBytes = 0;
    int sites = 0;
    for (const ExecutableCall& call : executable_.calls) {
      for (const hone_operand& operand : call.operands) {
        operands += operandText(operand);
        if (operand.space == HONE_INPUT || operand.space == HONE_OUTPUT)
          buffers.insert(operandText(operand));
      }
      mostOperands = std::max(mostOperands, call.operands.size());
      const std::string place = fmt::format(
          "{}, {}, {}", std::exchange(firstOperand, firstOperand + call.operands.size()),
          call.operands.size(), call.scratch.at);
      const auto& [site, number, result, floats, floatsValue] = call.option;
      sites = std::max(sites, site);
      const std::string dispatch =
          fmt::format("{}, {}, {}, {}, {}, {}, {{{}, {}, {}, {}, {}}}", call.scratch.shift,
                      call.jobs, call.choice, call.bucket, call.jump, call.checkpoint, site, number,
                      result, floats, floatsValue);
      // This executor's only external calls are steps.
      if (!call.external.empty()) {
        calls += fmt::format("  {{0, 0, {}, {}, {}}},\n", place, call.external, dispatch);
        continue;
      }
      const CompiledKernel& kernel = *executable_.kernels[call.kernel];
      calls += fmt::format("  {{phases{}_{}, {}, {}, 0, {}}},\n", number_, call.kernel,
                           kernel.phases.size(), place, dispatch);
      ownBytes = std::max(ownBytes, kernel.privateBytes);
    }
    fields_ += fmt::format(".site_count = {}, .operand_count = {}, ", sites, firstOperand);
    addTable("hone_call", "calls", calls);
    addTable("hone_operand", "operands", operands);
    addTable("hone_operand", "buffers", fmt::format("{}", fmt::join(buffers, "")));
    fields_ +=
        fmt::format(".call_count = {}, .most_operands = {}, .buffer_count = {}, .own_bytes = {}, ",
                    executable_.calls.size(), mostOperands, buffers.size(), ownBytes);
  }

  void addFeatures() {
    std::string features;
    for (const std::string& feature : executable_.features)
      features += fmt::format("\"{}\", ", feature);
    addTable("const char*", "features", features + "0");
  }

  void addStates() {
    std::string entries;
    for (const auto& [space, at, bytes, constant, role] : executable_.states.states)
      entries += fmt::format("  {{{}, {}, {}, {}, {}}},\n", static_cast<int>(space), at, bytes,
                             constant, static_cast<int>(role));
    addTable("hone_state", "states", entries);
    fields_ += fmt::format(".state_count = {}, .state_bytes = {}, .cache_bytes = {}, ",
                           executable_.states.states.size(), executable_.states.stateBytes,
                           executable_.states.cacheBytes);
  }

  void addDimensions() {
    std::string dimensions;
    for (const auto& [name, symbol, isDataDependent] : manifest_.dimensions)
      dimensions += fmt::format("{{{}, {:d}}}, ", symbol.range.lowest,
                                executable_.interface.symbols[symbol.id].isCacheLength);
    std::string ranks;
    for (const NamedType& output : manifest_.outputs)
      ranks += fmt::format("{}, ", output.type.rank());
    addTable("hone_dimension", "dimensions", dimensions);
    addTable("int", "output_ranks", ranks);
    text_ += resolverSource(number_, executable_, manifest_.dimensions);
    fields_ += fmt::format(
        ".resolve = resolve{0}, .pass = pass{0}, .value_count = {1}, .dimension_count = {2}, "
        ".output_count = {3}, .workspace_end = {4}, ",
        number_, executable_.values.list.size() + manifest_.dimensions.size(),
        manifest_.dimensions.size(), manifest_.outputs.size(), executable_.workspaceEnd);
  }

  const Executable& executable_;
  int number_;
  const Manifest& manifest_;
  std::string text_;
  std::string fields_;
};

}  // namespace

std::string verifySource(const Executable& executable, const Manifest& manifest) {
  return fmt::format(
      kVerify, fmt::arg("name", manifest.module), fmt::arg("linked", manifest.linkParams),
      fmt::arg("header", executable.paramsHeader), fmt::arg("bytes", executable.constantBytes),
      fmt::arg("checksum", executable.paramsChecksum));
}

std::string markOfLinkedConstants(const Executable& executable) {
  return "room for " + executable.paramsHeader;
}

std::string linkedConstants(const Executable& executable, const Target& target) {
  return fmt::format(kLinkedConstants, fmt::arg("section", target.isX86() ? ".lrodata" : ".rodata"),
                     fmt::arg("alignment", executable.constantAlignment),
                     fmt::arg("mark", markOfLinkedConstants(executable)),
                     fmt::arg("bytes", executable.constantBytes));
}

std::string modelSource(const std::vector<Executable>& executables, const Ranges& ranges,
                        const Manifest& manifest, const Target& target) {
  const bool varies = !ranges.dimensions.empty();
  std::string text = varies ? shapeChecks(ranges, executables[0]) : "";
  for (int number = 0; number < count(executables); ++number)
    text += ExecutableTables(executables[number], number, manifest).source(target.cores);
  return text + fmt::format(kEntryPoints, fmt::arg("name", manifest.module),
                            fmt::arg("best", count(executables) - 1), fmt::arg("varies", varies),
                            fmt::arg("has_state", !manifest.states.empty()),
                            fmt::arg("has_static_state", manifest.executor == "aot"));
}

}  // namespace hone
