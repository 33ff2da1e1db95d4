#pragma once

#include "compiler/support/process.h"
#include "tuner/tune.h"

namespace hone::cli {

/// Shows a job on stderr: a table that is redrawn on a terminal, a line per round elsewhere.
class Progress {
 public:
  Progress();

  void show(const TuneStatus& status);

  /// Takes the table off the terminal, and prints the summary on stdout.
  void finish(const TuneStatus& status);

 private:
  std::string headline(const TuneStatus& status) const;
  void redraw(const std::vector<std::string>& lines);

  bool onTerminal_;
  Clock::time_point start_ = Clock::now();
  int drawnLines_ = 0;
};

}  // namespace hone::cli
