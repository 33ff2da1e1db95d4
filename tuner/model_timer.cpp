#include "tuner/model_timer.h"

#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/random.h"
#include "tuner/apply_best.h"

namespace hone {
namespace {

constexpr int kPairs = 9;

/// A sample spans at least this long, so that the other model's threads have gone to sleep.
constexpr double kSampleSeconds = 0.01;

}  // namespace

ModelTimer::ModelTimer(const Graph& fused, const PassContext& context, const Target& target)
    : fused_(fused), context_(context), target_(target) {
  constexpr double kMargin = 1.3;
  const Clock::time_point start = Clock::now();
  Module& module = untuned_.emplace(build({}));
  const double buildSeconds = secondsSince(start);
  Random random(0);
  for (const NamedType& input : module.manifest().inputs)
    inputs_.push_back(Tensor::random(input.type, random));
  expectedSeconds_ =
      kMargin * (buildSeconds + (2 * kPairs + 1) * std::max(time(module), kSampleSeconds));
}

Module ModelTimer::build(std::vector<Database> databases) const {
  const TempFolder folder;
  buildWith(applyBest(tasksOf(fused_), target_, context_, databases), fused_, context_, target_,
            "default", folder.path());
  return Module(folder.path());
}

double ModelTimer::time(Module& module) const {
  std::vector<double> runs;
  for (const Clock::time_point first = Clock::now();
       secondsSince(first) < kSampleSeconds || runs.empty();) {
    const Clock::time_point start = Clock::now();
    module.run(inputs_);
    runs.push_back(secondsSince(start));
  }
  return median(runs);
}

ModelTimes ModelTimer::compare(const std::string& database) {
  std::vector<Database> databases;
  databases.emplace_back(database, Database::Mode::Read);
  Module tuned = build(std::move(databases));
  tuned.run(inputs_);
  ModelTimes times;
  for (int pair = 0; pair < kPairs; ++pair) {
    times.untuned.push_back(time(*untuned_));
    times.tuned.push_back(time(tuned));
  }
  return times;
}

}  // namespace hone
