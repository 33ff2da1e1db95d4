// The end of a detector: decoding its boxes, and dropping those that overlap.

#include "compiler/frontend/compose/extents.h"
#include "compiler/frontend/compose/ordering.h"
#include "compiler/frontend/compose/suppression.h"
#include "compiler/frontend/tflite/named_options.h"
#include "compiler/frontend/tflite/node.h"

namespace hone {
namespace {

/// Each row is an anchor's, or else has a position of -1.
struct Detections {
  Value anchors;
  Value classes;
  Value scores;
};

class PostProcess {
 public:
  explicit PostProcess(const TfliteNode& node) : node_(node), options_(node.customOptions()) {}

  Values convert() const {
    require(
        node_[0].rank() == 3 && node_[1].rank() == 3 && node_[0].dim(0) == 1 && !node_[0].isEmpty(),
        "it takes the boxes and the scores of one image");
    const int64_t classes = options_.positive("num_classes");
    // A first class beyond those is the background.
    const Value scores =
        node_.input(1).real().squeeze(0).slice(1, node_[1].dim(2) - classes, classes);
    const Value boxes = decodeBoxes();
    const int64_t most = options_.positive("max_detections");
    const int64_t perBox = options_.positive("max_classes_per_detection");
    const bool isByClass = options_.real("use_regular_nms", 0) != 0;
    const Detections found =
        isByClass ? byClass(boxes, scores, most) : byBestClass(boxes, scores, most, perBox);
    const Value isFound = lessEqual(0.0, found.anchors);
    const auto finished = [&](const Value& rows) {
      const Value cleared = select(isFound.along(0, rows.rank()), rows.cast(DType::Float32), 0.0);
      return cleared.pad(0, 0, most * perBox - rows.dim(0), cleared.like(0)).unsqueeze(0);
    };
    const Value rows = isFound.cast(DType::Float32).reduce("reduce_sum", {0});
    return {finished(boxes.gather(0, found.anchors)), finished(found.classes),
            finished(found.scores), isByClass ? rows : rows / static_cast<double>(perBox)};
  }

 private:
  /// From each anchor's centre and size, and the model's changes to them.
  Value decodeBoxes() const {
    const Value anchors = node_.input(2).real();
    const Value changes = node_.input(0).real().squeeze(0);
    const auto scales = [&](const char* first, const char* second) {
      return node_.builder.constant(
          Tensor::ofReals({DType::Float32, {2}}, {options_.real(first), options_.real(second)}));
    };
    const Value sizes = anchors.slice(1, 2, 2);
    const Value centres =
        changes.slice(1, 0, 2) / scales("y_scale", "x_scale") * sizes + anchors.slice(1, 0, 2);
    const Value reach =
        (changes.slice(1, 2, 2) / scales("h_scale", "w_scale")).op("exp") * sizes * 0.5;
    return concat({centres - reach, centres + reach}, 1);
  }

  /// Takes scores `[class, box]`, and gives positions `[class, at most most]`.
  Value survivors(const Value& boxes, const Value& scores, int64_t most) const {
    const Thresholds thresholds{boxes.like(options_.real("nms_iou_threshold")),
                                justBelow(boxes.like(options_.real("nms_score_threshold")))};
    return suppress(boxes.unsqueeze(0), scores.unsqueeze(0), thresholds, node_.builder.extent(most),
                    minOf(boxes.dim(0), most))
        .squeeze(0);
  }

  Detections byBestClass(const Value& boxes, const Value& scores, int64_t most,
                         int64_t perBox) const {
    const Value anchors =
        survivors(boxes, scores.reduce("reduce_max", {1}).transpose({1, 0}), most).squeeze(0);
    const Values best = topK(scores.gather(0, anchors), 1, minOf(scores.dim(1), perBox), true);
    const auto asRows = [&](const Value& x) {
      return x.pad(1, 0, perBox - x.dim(1), x.like(0)).reshape({-1});
    };
    return {anchors.stretch(0, perBox), asRows(best[1]), asRows(best[0])};
  }

  Detections byClass(const Value& boxes, const Value& scores, int64_t most) const {
    constexpr double kUsualPerClass = 100;
    const Value ofClasses = scores.transpose({1, 0});
    const Value kept =
        survivors(boxes, ofClasses,
                  std::min(options_.positive("detections_per_class", kUsualPerClass), most));
    const Value theirs = ofClasses.op("gather_elements", {kept}, {{"axis", {1}}});
    const Value ranked = select(less(kept, 0.0), -HUGE_VAL, theirs).reshape({-1});
    const Values best = topK(ranked, 0, minOf(ranked.dim(0), most), true);
    return {kept.reshape({-1}).gather(0, best[1]), best[1] / node_.builder.extent(kept.dim(1)),
            best[0]};
  }

  const TfliteNode& node_;
  NamedOptions options_;
};

/// The positions are padded with zeros. The newer form also gives their scores.
Values convertPaddedSuppression(const TfliteNode& node) {
  constexpr int kSoftness = 5;
  const Value boxes = withOrderedCorners(node[0]);
  const Thresholds thresholds{justBelow(node[3]), node[4]};
  const Dim room = extentOf(node[2]);
  const Value sigma = node.has(kSoftness) ? node[kSoftness].reshape({}) : Value();
  if (sigma) node.builder.checkAll(lessEqual(0.0, sigma), "its sigma is negative");
  Values kept;
  if (sigma && !(sigma.isKnown() && sigma.tensor().real(0) == 0)) {
    kept = suppressSoftly(boxes, node[1], thresholds, sigma, node[2], room);
  } else {
    kept = {
        suppress(boxes.unsqueeze(0), node[1].withRank(3), thresholds, node[2], room).reshape({-1})};
    kept.push_back(node[1].gather(0, kept[0]));
  }
  const Value isFound = lessEqual(0.0, kept[0]);
  Values results{maximum(kept[0], 0.0).cast(DType::Int32)};
  if (sigma) results.push_back(select(isFound, kept[1], 0.0));
  results.push_back(isFound.cast(DType::Int32).reduce("reduce_sum", {0}, false));
  return results;
}

}  // namespace

TfliteConverters tfliteDetectionConverters() {
  return {
      {"CUSTOM TFLite_Detection_PostProcess",
       forAnyType([](const TfliteNode& node) { return PostProcess(node).convert(); })},
      {"NON_MAX_SUPPRESSION_V4", {convertPaddedSuppression}},
      {"NON_MAX_SUPPRESSION_V5", {convertPaddedSuppression}},
  };
}

}  // namespace hone
