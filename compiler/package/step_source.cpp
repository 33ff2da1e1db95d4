#include "compiler/package/step_source.h"

#include <fmt/format.h>

#include "compiler/codegen/c/runtime_sources.h"
#include "compiler/ops/control.h"
#include "compiler/ops/index_check.h"
#include "compiler/package/model_header.h"
#include "compiler/runtime/status.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr const char* kStepFunction = R"(
int32_t {symbol}(void* const* args, char* scratch);
int32_t {symbol}(void* const* args, char* scratch) {{
  {sizes};
  (void)args, (void)scratch, (void)sizes;
{body}  return 0;
}}
)";

constexpr const char* kCheckOfIndices = R"(  const {type}_t* indices = (const {type}_t*)args[0];
  for (int64_t i = 0; i < sizes[0]; ++i) {{
    const int64_t extent = sizes[1 + i % {coordinates}];
    if (indices[i] < {lowest} || indices[i] >= extent) return {status};
  }}
)";

constexpr const char* kCheckOfZeros = R"(  for (int64_t i = 0; i < sizes[0]; ++i) {{
    if (!((const uint{bits}_t*)args[0])[i]) return {status};
  }}
)";

bool canFail(const HostStep& step) {
  return step.node.kind == Node::Kind::Check || step.node.op == "assert";
}

std::string bodyOf(const HostStep& step, int status) {
  const Node& node = step.node;
  if (node.kind == Node::Kind::Routine)
    return fmt::format("  hone_{}(args, sizes, scratch);\n", node.op);
  if (checksIndices(node)) {
    const IndexRange range = rangeOfCheck(node.attrs);
    return fmt::format(kCheckOfIndices, fmt::arg("type", info(step.operandType).name),
                       fmt::arg("coordinates", range.extents.size()),
                       fmt::arg("lowest", range.negatives == Negatives::FromEnd ? "-extent" : "0"),
                       fmt::arg("status", status));
  }
  if (node.kind == Node::Kind::Check)
    return fmt::format(kCheckOfZeros, fmt::arg("bits", 8 * info(step.operandType).bytes),
                       fmt::arg("status", status));
  if (node.op == "assert")
    return fmt::format("  if (!*(const uint8_t*)args[0]) return {};\n", status);
  if (node.op == "branch") return "  if (!*(const uint8_t*)args[0]) return HONE_JUMP;\n";
  if (node.op == "repeat") return "  return HONE_JUMP;\n";
  if (node.op == "collect")
    return "  memcpy((char*)args[0] + *(const int64_t*)args[2] * sizes[0], args[1], "
           "(size_t)sizes[0]);\n";
  std::string copies;
  for (int i = 0; i < count(step.sizes); ++i)
    copies +=
        fmt::format("  memcpy(args[{}], args[{}], (size_t)sizes[{}]);\n", 2 * i, 2 * i + 1, i);
  return copies;
}

std::string messageOf(const HostStep& step) {
  if (!checksIndices(step.node)) return step.node.name;
  const IndexRange range = rangeOfCheck(step.node.attrs);
  std::vector<std::string> ranges;
  for (const Dim& extent : range.extents) {
    ranges.push_back(extent.varies() ? "what the axis has in this run"
                                     : fmt::format("{} to {}", range.lowest(extent.constant()),
                                                   extent.constant() - 1));
  }
  return fmt::format("node {}: an index is out of range; it takes {}", quote(step.node.name),
                     join(ranges, ", then "));
}

/// All of them, as private functions, of which the C compiler drops those that are not called.
std::string routinesSource() {
  constexpr std::string_view kInclude = "#include \"routines.h\"";
  std::string text = "#define HONE_ROUTINE static inline\n" + runtimeSource("routines.h");
  for (const RuntimeFile& file : runtimeFiles()) {
    if (!file.name.starts_with("routine_")) continue;
    text += std::string(file.bytes).erase(file.bytes.find(kInclude), kInclude.size());
  }
  return text;
}

/// Joins what `describe` says of each step that can fail, and of its status.
std::string listFailures(const Executable& executable,
                         const std::function<std::string(const HostStep&, int)>& describe) {
  std::string text;
  int checks = 0;
  for (const HostStep& step : executable.steps) {
    if (canFail(step)) text += describe(step, statusOfCheck(kindOfFailure(step.node), checks++));
  }
  return text;
}

}  // namespace

int statusOfCheck(ErrorKind kind, int number) {
  switch (kind) {
    case ErrorKind::BadShape:
      return HONE_FIRST_BAD_SHAPE + number;
    case ErrorKind::ExtentBound:
      return HONE_FIRST_EXTENT_BOUND + number;
    case ErrorKind::CacheFull:
      return HONE_FIRST_CACHE_FULL + number;
    default:
      return HONE_FIRST_BAD_VALUE + number;
  }
}

std::string stringLiteral(const std::string& text) {
  std::string literal;
  for (const char letter : text)
    literal += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  return '"' + literal + '"';
}

bool hasRoutines(const Executable& executable) {
  return std::ranges::any_of(
      executable.steps, [](const HostStep& step) { return step.node.kind == Node::Kind::Routine; });
}

std::string stepFunctions(const Executable& executable) {
  std::string text = executable.steps.empty() ? "" : "\n#include <string.h>\n";
  if (hasRoutines(executable)) text += routinesSource();
  int checks = 0;
  for (const HostStep& step : executable.steps) {
    Shape fixed = step.sizes.capacities();
    fixed.push_back(0);  // C has no empty arrays.
    const std::string sizes =
        step.sizes.varies()
            ? fmt::format("const int64_t* sizes = (const int64_t*)args[{}]",
                          count(step.node.inputs) + 1)
            : fmt::format("static const int64_t sizes[] = {{{}}}", join(fixed, ", "));
    text += fmt::format(
        kStepFunction, fmt::arg("symbol", step.symbol), fmt::arg("sizes", sizes),
        fmt::arg("body", bodyOf(step, statusOfCheck(kindOfFailure(step.node), checks))));
    if (canFail(step)) ++checks;
  }
  return text;
}

std::string stepMessages(const Executable& executable) {
  const std::string cases = listFailures(executable, [](const HostStep& step, int status) {
    return fmt::format("    case {}: return {};\n", status, stringLiteral(messageOf(step)));
  });
  return fmt::format(
      "\nstatic const char* step_error(int status) {{\n  switch (status) {{\n{}"
      "    default: return 0;\n  }}\n}}\n",
      cases);
}

std::string stepStatuses(const Executable& executable) {
  return listFailures(executable, [](const HostStep& step, int status) {
    return fmt::format(
        !checksIndices(step.node)
            ? fmt::runtime("/* Status {}: {}. */\n")
            : fmt::runtime("/* Status {}: node \"{}\" has an index out of range. */\n"),
        status, commentText(step.node.name));
  });
}

}  // namespace hone
