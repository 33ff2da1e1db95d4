#include "compiler/package/check_source.h"

#include <fmt/format.h>

#include "compiler/package/model_header.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kFirstCheckStatus = 1000;

constexpr const char* kCheckFunction = R"(
int32_t {symbol}(void* const* args, char* scratch);
int32_t {symbol}(void* const* args, char* scratch) {{
  {sizes};
  const int64_t* extents = sizes + 1;
  const {type}_t* indices = (const {type}_t*)args[0];
  (void)scratch;
  for (int64_t i = 0; i < sizes[0]; ++i) {{
    const int64_t extent = extents[i % {coordinates}];
    if (indices[i] < {lowest} || indices[i] >= extent) return {status};
  }}
  return 0;
}}
)";

std::string messageOf(const PlannedCheck& check) {
  std::vector<std::string> ranges;
  for (const Dim& extent : check.range.extents) {
    ranges.push_back(extent.varies()
                         ? "what the axis has in this run"
                         : fmt::format("{} to {}", check.range.lowest(extent.constant()),
                                       extent.constant() - 1));
  }
  return fmt::format("node {}: an index is out of range; it takes {}", quote(check.label),
                     join(ranges, ", then "));
}

}  // namespace

std::string stringLiteral(const std::string& text) {
  std::string literal;
  for (const char letter : text)
    literal += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  return '"' + literal + '"';
}

std::string checkFunctions(const ModelPlan& plan) {
  std::string text;
  int status = kFirstCheckStatus;
  for (const PlannedCheck& check : plan.checks) {
    const auto& [symbol, label, indices, range] = check;
    const std::string sizes =
        check.varies() ? "const int64_t* sizes = (const int64_t*)args[2]"
                       : fmt::format("static const int64_t sizes[] = {{{}, {}}}",
                                     indices.elements(), join(range.extents.capacities(), ", "));
    text += fmt::format(kCheckFunction, fmt::arg("symbol", symbol), fmt::arg("sizes", sizes),
                        fmt::arg("type", info(indices.dtype).name),
                        fmt::arg("coordinates", range.extents.size()),
                        fmt::arg("lowest", range.negatives == Negatives::FromEnd ? "-extent" : "0"),
                        fmt::arg("status", status++));
  }
  return text;
}

std::string checkMessages(const ModelPlan& plan) {
  std::string cases;
  int status = kFirstCheckStatus;
  for (const PlannedCheck& check : plan.checks)
    cases += fmt::format("    case {}: return {};\n", status++, stringLiteral(messageOf(check)));
  return fmt::format(
      "\nstatic const char* check_error(int status) {{\n  switch (status) {{\n{}"
      "    default: return 0;\n  }}\n}}\n",
      cases);
}

std::string checkStatuses(const ModelPlan& plan) {
  std::string text;
  int status = kFirstCheckStatus;
  for (const PlannedCheck& check : plan.checks)
    text += fmt::format("/* Status {}: node \"{}\" has an index out of range. */\n", status++,
                        commentText(check.label));
  return text;
}

}  // namespace hone
