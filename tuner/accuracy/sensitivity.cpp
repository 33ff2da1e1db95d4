#include "tuner/accuracy/sensitivity.h"

#include <cmath>

#include "tuner/accuracy/on_all_cores.h"

namespace hone {
namespace {

/// Beyond this many layers, neighbours share a run, so that the time grows as the model does.
constexpr int kMostProbes = 128;

int coarsestOf(const std::vector<double>& variances) {
  const auto finiteOrZero = [](double variance) { return std::isfinite(variance) ? variance : 0; };
  return static_cast<int>(std::ranges::max_element(variances, {}, finiteOrZero) -
                          variances.begin());
}

}  // namespace

std::vector<std::vector<double>> variancesOn(const Sample& sample, const Switchboard& model,
                                             const std::vector<Layer>& layers,
                                             const std::function<void()>& poll) {
  const Switchboard::Values exact = model.runExactly(sample);
  std::vector<std::vector<double>> variances(layers.size());
  const int perProbe = static_cast<int>(ceilDiv(count(layers), kMostProbes));
  onAllCores(static_cast<int>(ceilDiv(count(layers), perProbe)), poll, [&](int probe) {
    const int first = probe * perProbe;
    const int end = std::min(first + perProbe, count(layers));
    Picks picks(layers.size());
    double injected = 0;
    for (int layer = first; layer < end; ++layer) {
      std::vector<double>& own = variances[layer];
      own.push_back(0);
      for (int option = 1; option < count(layers[layer].options); ++option)
        own.push_back(std::pow(model.localError(layer, option, exact), 2));
      picks[layer] = coarsestOf(own);
      injected += own[picks[layer]];
    }
    if (injected == 0) return;
    const double gain = std::pow(model.errorOf(picks, exact, exact), 2) / injected;
    for (int layer = first; layer < end; ++layer) {
      for (double& variance : variances[layer]) {
        if (variance > 0 && std::isfinite(variance)) variance *= gain;
      }
    }
  });
  return variances;
}

}  // namespace hone
