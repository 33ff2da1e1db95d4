#pragma once
#include "tuner/session/tuning.h"

namespace hone::cli {

/// Shows a job on stderr: a table that is redrawn on a terminal, a line per round elsewhere.
class Progress {
 public:
  /// `numbers` are those of the job's tasks in their model.
  explicit Progress(std::vector<int> numbers);

  void show(const TuneStatus& status);
  void warn(const std::string& message);

  /// Takes the table off the terminal, and prints the summary on stdout.
  void finish(const TuneStatus& status);

 private:
  void redraw(const std::vector<std::string>& lines);

  bool onTerminal_;
  std::vector<int> numbers_;
  int drawnLines_ = 0;
};

}  // namespace hone::cli
