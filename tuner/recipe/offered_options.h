// Which options of a model's layers are worth measuring.
#pragma once

#include "compiler/driver/build_config.h"
#include "compiler/passes/arithmetic.h"
#include "database/records.h"
#include "tuner/device/samples.h"

namespace hone {

/// The layers of a model, with those options that its target, its samples and the budgets have a
/// use for.
std::vector<Layer> layersToChoose(const PreparedModel& fused, const std::vector<Sample>& samples,
                                  const Point& typicalRun, const ErrorBudget& budget,
                                  double jobSeconds);

/// What a front knows of those before anything is measured.
std::vector<PlanLayer> unmeasuredLayers(const PreparedModel& fused,
                                        const std::vector<Layer>& layers);

/// Whether some layer can have its weights in blocks.
bool offersBlocks(const std::vector<Layer>& layers);

}  // namespace hone
