#pragma once

#include <string>

#include "database/records.h"

namespace hone {

/// For a terminal, without a final line break: each layer's choice for the front's own budget, and
/// a bar for each plan. That budget's plan has made the tuned model `speedup` times as fast as the
/// untuned one, and the others' gains are estimated from that.
std::string summarize(const ParetoFront& front, double speedup);

/// Why a layer is in float32 under the front's own budget.
std::string whyExact(const PlanLayer& layer);

inline double megabytesOf(const ParetoPoint& point) {
  return 1e-6 * static_cast<double>(point.bytes);
}
/// 0 for what has not been timed.
inline double perSecond(double seconds) { return seconds > 0 ? 1 / seconds : 0; }

}  // namespace hone
