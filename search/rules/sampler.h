#pragma once

#include <string>
#include <vector>

#include "compiler/schedule/trace.h"
#include "compiler/support/random.h"

namespace hone {

/// The decision whether threads divide a result's rows or its columns. Where a kernel and its
/// producer both divide the rows, each thread reads what it has written itself.
constexpr std::string_view kThreadsByRows = "threads_by_rows";

/// Whether it says how work is divided, which suits only one number of cores.
bool dividesWork(const Decision& decision);

/// A decision with the alternatives that it had.
struct Choice {
  Decision decision;
  std::vector<int64_t> options;
  bool isForm = false;  ///< As an algorithm is: the later decisions suit only this value of it.
};

/// Answers the rules' questions: from `fixed` where it names the question, else at random with
/// probability `exploration`, else as the rule prefers.
class Sampler {
 public:
  explicit Sampler(std::vector<Decision> fixed = {}, uint64_t seed = 0, double exploration = 0)
      : fixed_(std::move(fixed)), random_(seed), exploration_(exploration) {}

  /// A fixed or preferred value that is no option becomes the nearest, so decisions stay usable
  /// after a mutation, and for other workloads.
  int64_t choose(const std::string& name, std::vector<int64_t> options, int64_t preferred,
                 bool isForm = false);
  bool flag(const std::string& name, bool preferred) {
    return choose(name, {0, 1}, preferred ? 1 : 0) != 0;
  }

  const std::vector<Choice>& choices() const { return choices_; }

 private:
  std::vector<Decision> fixed_;
  Random random_;
  double exploration_;
  std::vector<Choice> choices_;
};

}  // namespace hone
