#include "compiler/ops/precision.h"
#include "search/rules/reads.h"
#include "search/rules/register_tile.h"
#include "search/rules/rules.h"

namespace hone {
namespace {

/// With fewer rows or words, the tiles of AMX stand almost empty.
constexpr int64_t kFewestRowsInTiles = 4;
constexpr int64_t kFewestWordsInTiles = 2;

class FormChooser {
 public:
  FormChooser(Draft& draft, int id, const NarrowProduct& product)
      : draft_(draft),
        id_(id),
        stage_(draft.stage(id)),
        product_(product),
        reads_(readsOf(draft.program(), id)),
        vectorAxis_(vectorAxisOf(stage_)),
        hasConstantWeights_(draft.program().constantStages()[product.weights->tensor]),
        hasPairs_(product.isOfIntegers() &&
                  laneWiseKernel(draft.target, ScalarOp::DotPairs, DType::Int32, 1) != nullptr) {}

  /// Nothing means plain multiplications.
  std::optional<DotForm> choose() {
    if (!canShareWords())
      return hasPairs_ && hasConstantWeights_ ? std::optional(kSingleTerms) : std::nullopt;
    if (hasPairs_ && draft_.encoding && draft_.encoding->isWidened) return kShortPairs;
    if (const MicroKernel* kernel = fastest(false); kernel != nullptr && takes(*kernel))
      return kernel->form();
    const MicroKernel* kernel = fastest(true);
    if (!hasPairs_) return kernel != nullptr ? std::optional(kernel->form()) : std::nullopt;
    if (kernel != nullptr && kernel->dot != ScalarOp::DotPairs &&
        draft_.chooseForWeights(id_, "quads", {0, 1}, 1) != 0)
      return kernel->form();
    return choosePairs();
  }

 private:
  /// In a depthwise convolution the lanes run along the data too, so a word has only one term.
  bool canShareWords() const {
    const bool isDepthwise =
        reads_[0].offset.stride(vectorAxis_) == 1 && stage_.reduction.back() == 1;
    return product_.axis >= 0 && !isDepthwise;
  }

  int64_t depth() const { return stage_.extent(product_.axis); }

  bool hasSignOf(const MicroKernel& kernel) const {
    return kernel.form().isDataUnsigned == (product_.data->type == DType::UInt8);
  }

  /// Whether all lanes of a vector share one word of data, as a tile of `kernel` needs.
  bool isMatrixFor(const MicroKernel& kernel) const {
    const int64_t lanes = draft_.target.lanes;
    if (vectorAxis_ < 0 || !reads_[1].uses(vectorAxis_) || 2 * stage_.extent(vectorAxis_) < lanes)
      return false;
    if (kernel.emission != MicroKernel::Emission::InTiles)
      return strideInRuns(stage_, reads_[0], vectorAxis_, lanes) == 0;
    return !reads_[0].uses(vectorAxis_) && product_.hasOwnWords &&
           product_.data->indices.back().uses(product_.axis) &&
           depth() >= kFewestWordsInTiles * kernel.termsPerWord();
  }

  bool suits(const MicroKernel& kernel) const {
    if (kernel.emission == MicroKernel::Emission::InShorts ||
        !product_.whyNot(kernel.form()).empty() || kernel.widening() != product_.widening)
      return false;
    // Bytes of the other signedness need the sums of the weights.
    const bool needsSums = kernel.form().weightBytes == 1 && !hasSignOf(kernel);
    if (needsSums && !hasConstantWeights_ && !isNarrowed(draft_.stage(product_.weights->tensor)))
      return false;
    return kernel.isLaneWise() || isMatrixFor(kernel);
  }

  const MicroKernel* fastest(bool isLaneWise) const {
    std::vector<const MicroKernel*> kernels = microKernelsOf(draft_.target);
    std::erase_if(kernels, [&](const MicroKernel* kernel) {
      return kernel->isLaneWise() != isLaneWise || !suits(*kernel);
    });
    if (kernels.empty()) return nullptr;
    return std::ranges::max(kernels, {}, [&](const MicroKernel* kernel) {
      return std::pair(kernel->termsPerWord() / kernel->slotsPerVector(1), hasSignOf(*kernel));
    });
  }

  /// Whether to map the product's tiles to `kernel`.
  bool takes(const MicroKernel& kernel) {
    const int rowAxis = rowAxisOf(draft_.program(), id_);
    const int64_t rows = rowAxis < 0 ? 1 : stage_.extent(rowAxis);
    if (kernel.emission == MicroKernel::Emission::InTiles) {
      // Its weights lie as those of the lane-wise instruction do, so each bucket may choose.
      const bool isDefault = draft_.target.asksFor(kernel.feature) && rows >= kFewestRowsInTiles;
      return draft_.chooseForm(id_, "tiles", {0, 1}, isDefault ? 1 : 0) != 0;
    }
    if (kernel.rows == 1) return true;
    // A single row fills half of each square, which is as fast as the lane-wise instruction.
    const bool pays = (rows > 1 || draft_.encoding) && 2 * depth() > kernel.termsPerWord();
    return draft_.chooseForWeights(id_, "squares", {0, 1}, pays ? 1 : 0, true) != 0;
  }

  DotForm choosePairs() {
    if (product_.weights->type != DType::Int8) return kShortPairs;
    // Bytes are widened on every use, which pays where few rows share the trip from memory.
    constexpr int64_t kFewRows = 16;
    const int64_t rows = stage_.type.elements() / std::max<int64_t>(stage_.type.shape.back(), 1);
    const bool prefersBytes = rows <= kFewRows || draft_.sharesPanels;
    return draft_.chooseForWeights(id_, "byte_weights", {0, 1}, prefersBytes ? 1 : 0) != 0
               ? kPairsWithByteWeights
               : kShortPairs;
  }

  Draft& draft_;
  int id_;
  const Stage& stage_;
  const NarrowProduct& product_;
  std::vector<Read> reads_;  ///< The data, and then the weights.
  int vectorAxis_;
  bool hasConstantWeights_;
  bool hasPairs_;
};

}  // namespace

void chooseDotProducts(Draft& draft) {
  for (const int id : draft.runningStages()) {
    const std::optional<NarrowProduct> product = narrowProductOf(draft.program(), id);
    if (!product) continue;
    const std::optional<DotForm> form = FormChooser(draft, id, *product).choose();
    if (!form) continue;
    draft.apply(steps::Dot{draft.nameOf(id), *form});
    // The step may have moved the sum into a stage of its own.
    if (draft.bilinear && !draft.stage(id).reduces())
      draft.bilinear->stages.product = draft.program().producersOf(id).front();
  }
}

}  // namespace hone
