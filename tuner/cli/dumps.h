#pragma once

#include "tuner/cli/commands.h"

namespace hone::cli {

/// Prints what --print-ir-before, --print-ir-after and --print-pass-times ask for.
class PassPrinter {
 public:
  explicit PassPrinter(const CompileFlags& flags);

  void operator()(std::string_view pass, bool isAfter, const IrModule& module);

 private:
  const CompileFlags& flags_;
  Clock::time_point start_;
};

/// The text of a --dump-code that needs no build: relay, tir, ll, c or asm.
std::string dumpCode(const std::string& format, const PreparedModel& model,
                     const Coverage& coverage);

/// Which code generator each call goes to.
std::string describeOffloads(const PreparedModel& model);

}  // namespace hone::cli
