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

}  // namespace hone::cli
