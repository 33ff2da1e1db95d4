#include "tuner/cli/dumps.h"

#include "compiler/codegen/c_source.h"
#include "compiler/codegen/linker.h"
#include "compiler/external/codegen.h"
#include "compiler/ops/op.h"
#include "compiler/schedule/lower.h"

namespace hone::cli {

PassPrinter::PassPrinter(const CompileFlags& flags) : flags_(flags) {
  for (const std::string& name : flags.printBefore)
    withContext("--print-ir-before", [&] { checkPassName(name); });
  for (const std::string& name : flags.printAfter)
    withContext("--print-ir-after", [&] { checkPassName(name); });
}

void PassPrinter::operator()(std::string_view pass, bool isAfter, const IrModule& module) {
  if (isAfter && flags_.printPassTimes)
    fmt::print("{:10.3f} ms  {}\n", 1e3 * secondsSince(start_), pass);
  if (contains(isAfter ? flags_.printAfter : flags_.printBefore, pass))
    fmt::print("// {} {}\n{}", isAfter ? "after" : "before", pass,
               print(module, Metadata::Omitted));
  start_ = Clock::now();
}

std::string dumpCode(const std::string& format, const PreparedModel& model,
                     const Coverage& coverage) {
  if (format == "relay") return print(model.module);
  std::string text = format == "c" ? runtimeSource("kernel_prelude.h") : "";
  int number = 0;
  for (const AppliedTask& applied : coverage.tasks) {
    const Kernel kernel =
        std::move(*lower(*replay(toProgram(*applied.task.function), applied.trace)));
    text += fmt::format("{} {}\n{}\n",
                        format == "c"    ? "//"
                        : format == "ll" ? ";"
                                         : "#",
                        applied.task.workload.name,
                        format == "tir"  ? print(kernel)
                        : format == "c"  ? cSourceOf(kernel, fmt::format("task{}", number++))
                        : format == "ll" ? llvmTextOf(kernel, model.target)
                                         : assemblyOf(kernel, model.target));
  }
  return text;
}

std::string describeOffloads(const PreparedModel& model) {
  std::map<std::string, int> calls;
  std::string lines;
  for (const Node& node : model.module.graph.nodes()) {
    const bool isExternal = node.kind == Node::Kind::External;
    if (!isExternal && node.kind != Node::Kind::Call) continue;
    const std::string backEnd = isExternal ? std::string(codegenOf(node)) : model.target.kind();
    ++calls[backEnd];
    lines +=
        fmt::format("{:10} {} {}\n", backEnd,
                    isExternal ? node.name : describeFunction(*node.function), print(node.type));
  }
  std::string totals;
  for (const auto& [backEnd, number] : calls)
    totals += fmt::format("{}: {} calls\n", backEnd, number);
  return totals + "\n" + lines;
}

}  // namespace hone::cli
