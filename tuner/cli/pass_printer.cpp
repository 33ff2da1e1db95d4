#include "tuner/cli/pass_printer.h"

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

}  // namespace hone::cli
