#include "tuner/recipe/calibration.h"

#include <tbb/parallel_for_each.h>

#include <set>

#include "compiler/ops/control.h"
#include "compiler/passes/weight_blocks.h"
#include "compiler/rounding/error_feedback.h"
#include "compiler/support/machine.h"
#include "compiler/support/paged_storage.h"
#include "tuner/recipe/evaluator.h"
#include "tuner/recipe/switched_model.h"

namespace hone {
namespace {

/// More rows than this hardly change a rounding.
constexpr int64_t kEnoughRows = 16384;
/// Of the time for all of the calibration.
constexpr double kObservingShare = 0.5;
constexpr double kMostOverrun = 1.7;
constexpr double kSecondsBetweenStores = 5;

/// The rows that some products share, as a decoder's queries, keys and values do.
struct Tap {
  NodeId call = kNoNode;
  NodeId rows = kNoNode;  ///< In the function of that call.
  std::vector<int> layers;
  std::optional<ErrorFeedback> feedback;
};

std::set<int64_t> widthsOf(const Layer& layer) {
  std::set<int64_t> widths;
  for (const ArithmeticOption& option : layer.options) widths.insert(option.weightBits);
  widths.erase(0);
  return widths;
}

/// A rough guess, from the multiply-adds of the feedback and the passes over each weight.
double secondsToRound(const Layer& layer) {
  constexpr double kSecondsPerWeight = 4e-8;
  constexpr double kSecondsPerWeightAndTerm = 4e-11;
  constexpr int64_t kMostTerms = 2048;
  const Tensor& weights = layer.weights;
  const auto terms = static_cast<double>(std::min(weights.type().shape[0], kMostTerms));
  return static_cast<double>(weights.type().elements() * count(widthsOf(layer))) *
         (kSecondsPerWeight + kSecondsPerWeightAndTerm * terms) /
         static_cast<double>(usableCores());
}

/// The node of the fused graph whose elements the rows are, or else the call itself.
NodeId sourceOfRows(const Graph& fused, NodeId call, NodeId rows) {
  const Graph& function = *fused[call].function;
  while (function[rows].op == "reshape") rows = function[rows].inputs[0];
  const std::vector<NodeId> inputs = function.inputs();
  const auto position = std::ranges::find(inputs, rows);
  if (position == inputs.end()) return call;
  std::vector<NodeId> activations = fused[call].inputs;
  std::erase_if(activations, [&](NodeId input) { return fused[input].isConstant(); });
  NodeId source = activations[position - inputs.begin()];
  while (fused[source].op == "reshape") source = fused[source].inputs[0];
  return source;
}

/// Whether each node runs exactly once in a run, so that it can be an output.
std::vector<bool> outsideControlFlow(const Graph& graph) {
  std::vector<bool> isOutside(graph.size(), true);
  for (const auto& [from, to] : jumpsOf(graph))
    std::fill(isOutside.begin() + std::min(from, to), isOutside.begin() + std::max(from, to),
              false);
  return isOutside;
}

class Calibration {
 public:
  Calibration(const ArithmeticRequest& request, ParetoFront& front)
      : request_(request),
        fused_(request.fused.module.graph),
        layers_(request.layers),
        front_(front) {
    const std::vector<bool> isOutside = outsideControlFlow(fused_);
    // A call's own rows are told from its result by the flag.
    std::map<std::tuple<NodeId, bool, int64_t>, int> numbers;
    for (int layer = 0; layer < count(layers_); ++layer) {
      const NodeId call = layers_[layer].call;
      if (!needsRounding(layer) || !isOutside[call]) continue;
      const NodeId rows = roundableProductOf(*fused_[call].function)->inputs[0];
      const NodeId source = sourceOfRows(fused_, call, rows);
      const auto [number, isNew] =
          numbers.try_emplace({source, source == call, depthOf(layer)}, count(taps_));
      if (isNew) taps_.push_back({call, rows});
      taps_[number->second].layers.push_back(layer);
    }
  }

  void run(const std::vector<int>& samples, double seconds) {
    double needed = 0;
    for (const Tap& tap : taps_) {
      for (const int layer : tap.layers) needed += secondsToRound(layers_[layer]);
    }
    if (taps_.empty() || samples.empty() || needed > seconds) return;
    const Clock::time_point start = Clock::now();
    observe(samples, kObservingShare * seconds);
    request_.progress.begin("Rounding the weights of the products");
    Clock::time_point lastStored = Clock::now();
    for (int done = 0; Tap & tap : taps_) {
      if (request_.worker.mustStop()) throw Stopped();
      round(tap);
      request_.progress.at(++done, count(taps_));
      if (secondsSince(start) > kMostOverrun * seconds) break;
      if (secondsSince(lastStored) < kSecondsBetweenStores) continue;
      request_.store();
      lastStored = Clock::now();
    }
    request_.store();
  }

 private:
  int64_t depthOf(int layer) const { return layers_[layer].weights.type().shape[0]; }

  /// The widest codes alone gain too little from it. A rounding that the database has lost is
  /// forgotten.
  bool needsRounding(int layer) {
    bool hasNarrow = false;
    bool isWhole = true;
    for (int number = 0; OptionMeasure & option : front_.layers[layer].options) {
      const int64_t bits = layers_[layer].options[number++].weightBits;
      if (bits == 0) continue;
      hasNarrow = hasNarrow || bits < kRoundedBits[0];
      if (!option.rounding.empty() && !request_.database.hasRounding(option.rounding)) {
        option.rounding.clear();
        front_.forgetErrors();
      }
      isWhole = isWhole && !option.rounding.empty();
    }
    return hasNarrow && !isWhole;
  }

  /// Its outputs are the states, and then the rows of each tap.
  PreparedModel tappedModel() const {
    PreparedModel model = toMeasure(request_.fused);
    Graph graph;
    for (const Node& node : fused_.nodes()) graph.add(node);
    for (State& state : model.module.states)
      graph.addOutput(fused_.outputs()[std::exchange(state.output, count(graph.outputs()))]);
    for (const Tap& tap : taps_)
      graph.addOutput("rows", graph.add(cutAt(fused_[tap.call], tap.rows)));
    model.module.graph = removeDeadNodes(graph);
    return model;
  }

  void observe(const std::vector<int>& samples, double seconds) {
    const Clock::time_point start = Clock::now();
    request_.progress.begin("Seeing what the samples bring to each product");
    std::unique_ptr<DeployedModel> model;
    {
      BuiltPackage built =
          buildToMeasure(tappedModel(), {runsToBuildFor(request_.samples[request_.typical])},
                         request_.database, request_.worker.mustStop);
      model = deploy(built.package, request_.worker);
    }
    for (Tap& tap : taps_) tap.feedback.emplace(depthOf(tap.layers[0]));
    for (int done = 0; const int sample : samples) {
      request_.progress.at(done++, count(samples));
      const Playback playback = model->play(request_.samples[sample], {});
      tbb::parallel_for_each(taps_, [&](Tap& tap) {
        std::vector<float> rows;
        for (const std::vector<Tensor>& outputs : playback.outputs) {
          const Tensor& own = outputs[&tap - taps_.data()];
          rows.insert(rows.end(), own.data<float>(), own.data<float>() + own.type().elements());
        }
        tap.feedback->observe(rows);
      });
      if (request_.worker.mustStop()) throw Stopped();
      if (secondsSince(start) > seconds || taps_[0].feedback->rows() >= kEnoughRows) break;
    }
  }

  void round(Tap& tap) {
    tap.feedback->factorize();
    std::map<std::pair<int, int64_t>, std::string> corrections;
    for (const int layer : tap.layers) {
      for (const int64_t bits : widthsOf(layers_[layer])) corrections[{layer, bits}];
    }
    tbb::parallel_for_each(corrections, [&](auto& entry) {
      entry.second =
          tap.feedback->correctionsFor(layers_[entry.first.first].weights, entry.first.second);
    });
    tap.feedback.reset();
    pageOut();
    request_.database.transaction([&] {
      for (const auto& [which, bytes] : corrections) {
        const std::string id = request_.database.addRounding(bytes);
        for (int number = 0; OptionMeasure & option : front_.layers[which.first].options) {
          if (layers_[which.first].options[number++].weightBits == which.second)
            option.rounding = id;
        }
      }
    });
    front_.forgetErrors();
  }

  const ArithmeticRequest& request_;
  const Graph& fused_;
  const std::vector<Layer>& layers_;
  ParetoFront& front_;
  std::vector<Tap> taps_;
};

}  // namespace

void calibrate(const ArithmeticRequest& request, const std::vector<int>& samples, double seconds,
               ParetoFront& front) {
  Calibration(request, front).run(samples, seconds);
}

decltype(PassContext::rounder) rounderFor(const ParetoFront& front, Database& database) {
  using Key = std::tuple<std::string, int64_t, std::string>;
  return
      [&front, &database, known = std::make_shared<std::map<Key, RoundedWeights>>()](
          const std::string& site, const std::string& option, const Tensor& weights, int64_t bits) {
        const PlanLayer& layer = *std::ranges::find(front.layers, site, &PlanLayer::site);
        const std::string& id =
            std::ranges::find(layer.options, option, &OptionMeasure::name)->rounding;
        const Key key{site, bits, id};
        if (!known->contains(key))
          known->emplace(key, roundWeights(weights, bits, id.empty() ? "" : database.rounding(id)));
        return known->at(key);
      };
}

}  // namespace hone
