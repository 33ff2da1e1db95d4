#pragma once

#include <cmath>

#include "compiler/passes/arithmetic.h"
#include "tuner/apply/apply_best.h"
#include "tuner/device/connection.h"
#include "tuner/device/samples.h"
#include "tuner/recipe/progress.h"

namespace hone {

struct ArithmeticRequest {
  const PreparedModel& fused;
  const std::vector<Layer>& layers;
  const std::vector<Sample>& samples;
  int typical = 0;     ///< The sample that the options are timed on.
  Database& database;  ///< Has the schedules to start from.
  WorkerOptions worker;
  bool needsRecords = false;  ///< An option without one is left out.
  /// How long the search should take. It uses fewer samples and finds fewer plans to keep to that.
  double seconds = HUGE_VAL;
  std::function<void()> store;  ///< Called whenever the front has gained something.
  Progress& progress;
};

/// Goes on from what `front` holds. It measures the time and the error of each option, and runs the
/// best plans for the front's budget and for smaller ones on the samples.
void searchArithmetic(const ArithmeticRequest& request, ParetoFront& front);

}  // namespace hone
