#include "compiler/package/check_source.h"

#include <fmt/format.h>

#include "compiler/package/model_source.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr int kFirstCheckStatus = 1000;

constexpr const char* kCheckFunction = R"(
int32_t {symbol}(void* const* args, char* scratch);
int32_t {symbol}(void* const* args, char* scratch) {{
  static const int64_t extents[] = {{{extents}}};
  const {type}_t* indices = (const {type}_t*)args[0];
  (void)scratch;
  for (int64_t i = 0; i < {elements}; ++i) {{
    const int64_t extent = extents[i % {coordinates}];
    if (indices[i] < {lowest} || indices[i] >= extent) return {status};
  }}
  return 0;
}}
)";

std::string messageOf(const PlannedCheck& check) {
  std::vector<std::string> ranges;
  for (const int64_t extent : check.range.extents)
    ranges.push_back(fmt::format("{} to {}", check.range.lowest(extent), extent - 1));
  return fmt::format("node {}: an index is out of range; it takes {}", quote(check.label),
                     join(ranges, ", then "));
}

/// In octal, so that nothing in a name from the model can be taken for code.
std::string stringLiteral(const std::string& text) {
  std::string literal;
  for (const char letter : text)
    literal += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  return '"' + literal + '"';
}

}  // namespace

std::string checkFunctions(const ModelPlan& plan) {
  std::string text;
  int status = kFirstCheckStatus;
  for (const auto& [symbol, label, indices, range] : plan.checks) {
    text += fmt::format(
        kCheckFunction, fmt::arg("symbol", symbol), fmt::arg("extents", join(range.extents, ", ")),
        fmt::arg("type", info(indices.dtype).name), fmt::arg("elements", indices.elements()),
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
