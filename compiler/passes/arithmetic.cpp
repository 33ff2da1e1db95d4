#include "compiler/passes/arithmetic.h"

#include <functional>
#include <set>

#include "compiler/ops/channel_mixing.h"
#include "compiler/ops/narrow_product.h"
#include "compiler/ops/precision.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/ops/winograd.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/signs.h"
#include "compiler/passes/weight_blocks.h"

namespace hone {
namespace {

/// Rounding the operands of a shorter sum costs more than it can save.
constexpr int64_t kFewestTerms = 8;
/// The channels of a group, or of Winograd's product, must fill a word of bytes.
constexpr int64_t kFewestChannels = 4;

constexpr std::string_view kApproximateArithmetic = "float32-rough";

std::string nameOf(const Arithmetic& arithmetic) {
  if (arithmetic.cacheType != DType::Float32)
    return fmt::format("cache-{}", info(arithmetic.cacheType).name);
  if (!arithmetic.format) return std::string(kApproximateArithmetic);
  std::string name(nameOf(*arithmetic.format));
  if (arithmetic.weightBits > 0) name = fmt::format("w{}-{}", arithmetic.weightBits, name);
  if (arithmetic.isMixed) name += "-mixed";
  if (arithmetic.isForScores) name += "-scores";
  if (arithmetic.isUnpacked) name += "-unpacked";
  if (arithmetic.terms > 1) name += fmt::format("-split{}", arithmetic.terms);
  if (arithmetic.winogradTile > 1) name += fmt::format("-winograd{}", arithmetic.winogradTile);
  return name;
}

bool canBeNarrow(const Graph& function, const Node& node, NarrowFormat format) {
  if (node.op == "block_matmul")
    return (format == NarrowFormat::Int8 || format == NarrowFormat::Int16) &&
           !node.attrs.contains("rounded");
  const bool isProduct = node.op == "conv" || node.op == "matmul";
  if (!isProduct || node.type.dtype != DType::Float32 || count(node.inputs) != 2) return false;
  const Shape& weights = function.shape(node.inputs[1]);
  const int64_t channels = weights[weights.size() - 2];
  if (node.op == "conv" && node.attrs.at("groups")[0] > 1 && channels < kFewestChannels)
    return false;
  const int64_t terms = node.op == "conv" ? elementCount(weights) / weights.back() : channels;
  return terms >= kFewestTerms && terms <= mostTermsOf(format);
}

bool isWeight(const Node& node) { return node.isConstant() || node.kind == Node::Kind::Parameter; }

/// Outliers keep to their channels in dense layers, whose weights are mixed at compile time.
bool canBeMixed(const Graph& function, const Node& node) {
  constexpr int64_t kFewestMixedTerms = 64;
  if (node.op != "matmul" || !canBeNarrow(function, node, NarrowFormat::Int8)) return false;
  const int64_t terms = function.shape(node.inputs[0]).back();
  return isWeight(function[node.inputs[1]]) && terms >= kFewestMixedTerms &&
         terms % kMixedChannels == 0;
}

/// Each term has weights of its own, which only constants give for free.
bool canBeSplit(const Graph& function, const Node& node) {
  return node.op != "block_matmul" && canBeNarrow(function, node, NarrowFormat::Int8) &&
         isWeight(function[node.inputs[1]]);
}

bool canBeUnpacked(const Graph& function, const Node& node) {
  constexpr int kOperandsWithoutExperts = 4;
  return node.op == "block_matmul" && count(node.inputs) == kOperandsWithoutExperts &&
         node.type.dim(0) != 1 &&
         function.shape(node.inputs[0])[1] <= mostTermsOf(NarrowFormat::Int8);
}

bool takesArithmetic(const Graph& function, const Node& node, const Arithmetic& arithmetic) {
  if (arithmetic.terms > 1) return canBeSplit(function, node);
  if (arithmetic.isUnpacked && arithmetic.weightBits == 0) return canBeUnpacked(function, node);
  return arithmetic.format && canBeNarrow(function, node, *arithmetic.format);
}

/// Most shares of a long softmax lie below one step of a byte, which is most of attention's error.
bool multipliesShares(const Graph& function, const Node& node) {
  if (node.op != "matmul" || !canBeNarrow(function, node, NarrowFormat::Int16)) return false;
  const Node& data = function[node.inputs[0]];
  return (data.op == "keep" ? function[data.inputs[0]] : data).op == "softmax";
}

bool canBeApproximate(const Graph& function, const Node& node) {
  if (node.op == "div" && !function[node.inputs[1]].isScalar()) return false;
  return node.kind == Node::Kind::Operator && node.type.dtype == DType::Float32 &&
         findOp(node.op).takes(kApproximateAttribute.name);
}

/// The convolution that Winograd's algorithm could replace, or null. Its tiles take over the loops
/// of the whole function, so the result must follow it element for element.
const Node* winogradConvOf(const Graph& function) {
  const auto conv = std::ranges::find(function.nodes(), "conv", &Node::op);
  if (conv == function.nodes().end() || !canBeNarrow(function, *conv, NarrowFormat::Int8) ||
      std::ranges::count(function.nodes(), "keep", &Node::op) > 0)
    return nullptr;
  const Node& weights = function[conv->inputs[1]];
  const Shape& out = conv->type.shape;
  const bool suits = hasWinogradForm(conv->attrs, weights.type.shape) && isWeight(weights) &&
                     function.shape(conv->inputs[0]).back() >= kFewestChannels && out.back() > 1 &&
                     elementCount(out) > out[0] * out.back() &&
                     function.outputs()[0].shape == conv->type.dims();
  return suits ? &*conv : nullptr;
}

std::vector<Arithmetic> arithmeticsFor(const Graph& function) {
  using enum NarrowFormat;
  std::vector<Arithmetic> found;
  if (std::ranges::any_of(function.nodes(), std::bind_front(canBeApproximate, std::cref(function))))
    found.emplace_back();
  std::vector<Arithmetic> direct{{Int16}, {Int8}, {Bfloat16}, {Float16}};
  for (const NarrowFormat format : {Int8, Bfloat16}) {
    direct.insert(direct.end(), {{.format = format, .terms = 2},
                                 {.format = format, .terms = 3},
                                 {.format = format, .isUnpacked = true}});
  }
  for (const Arithmetic& arithmetic : direct) {
    const auto suits = [&](const Node& node) {
      return takesArithmetic(function, node, arithmetic);
    };
    if (std::ranges::any_of(function.nodes(), suits)) found.push_back(arithmetic);
  }
  if (std::ranges::any_of(function.nodes(), std::bind_front(canBeMixed, std::cref(function))))
    found.push_back({.format = Int8, .isMixed = true});
  if (std::ranges::count_if(function.nodes(), multiplies) > 1 &&
      std::ranges::any_of(function.nodes(), std::bind_front(multipliesShares, std::cref(function))))
    found.push_back({.format = Int8, .isForScores = true});
  const Node* conv = winogradConvOf(function);
  if (conv != nullptr && conv->type.rank() == 3) {
    // Along one axis, smaller tiles save too little.
    found.insert(found.end(), {{Int16, 4}, {Float16, 4}});
  } else if (conv != nullptr) {
    found.insert(found.end(), {{Int16, 2}, {Int8, 2}, {Bfloat16, 2}, {Float16, 2}});
    if (contains(winogradTilesFor(conv->type.shape), 4))
      found.insert(found.end(), {{Int16, 4}, {Int8, 4}, {Float16, 4}});
  }
  return found;
}

/// Approximate functions err less than any narrow product, so they go with all of those.
ArithmeticOption optionFor(const Graph& function, const std::vector<bool>& isNonNegative,
                           const Arithmetic& arithmetic) {
  Graph changed;
  for (Node node : function.nodes()) {
    const auto set = [&](const AttributeDef& attribute, int64_t value) {
      node.attrs[std::string(attribute.name)] = {value};
    };
    if (canBeApproximate(function, node)) set(kApproximateAttribute, 1);
    const std::optional<NarrowFormat> format =
        arithmetic.isForScores && multipliesShares(function, node) ? NarrowFormat::Int16
                                                                   : arithmetic.format;
    if (format && (format != arithmetic.format || takesArithmetic(function, node, arithmetic))) {
      const bool isTransformed = arithmetic.winogradTile > 1;
      const bool isMixed = arithmetic.isMixed && canBeMixed(function, node);
      const bool needsNoSign = format == NarrowFormat::Int8 && !isTransformed && !isMixed &&
                               isNonNegative[node.inputs[0]] && node.op != "block_matmul";
      set(kNarrowAttribute, static_cast<int64_t>(needsNoSign ? NarrowFormat::UInt8 : *format));
      if (isTransformed) set(kWinogradAttribute, arithmetic.winogradTile);
      if (isMixed) set(kMixedAttribute, 1);
      if (arithmetic.terms > 1) set(kSplitAttribute, arithmetic.terms);
      if (arithmetic.isUnpacked && node.op == "block_matmul") {
        set(kUnpackedAttribute, 1);
        // Unpacking would cost a single row many times its product.
        if (canBeUnit(node.type.dim(0))) set(kSingleRowAttribute, 1);
      }
      if (node.op != "block_matmul" &&
          !hasPlainRows(function.dims(node.inputs[0]), node.type.dims()))
        set(kRowsApartAttribute, 1);
    }
    changed.add(std::move(node));
  }
  changed.point = function.point;
  changed.addOutput(function.outputs()[0]);
  return {arithmetic, nameOf(arithmetic), std::make_shared<const Graph>(std::move(changed))};
}

bool hasChosen(const Graph& function) {
  return std::ranges::any_of(function.nodes(),
                             [](const Node& node) { return !arithmeticSuffix(node).empty(); });
}

/// Without a measured error, a format takes only those of Winograd's tiles that add little to it.
std::string preferredFor(const std::string& precision, const Layer& layer,
                         const std::vector<std::string>& options) {
  const Graph& function = *layer.options[0].function;
  if (const Node* conv = winogradConvOf(function); conv != nullptr && conv->type.rank() == 4) {
    const int64_t tile =
        preferredWinogradTile(conv->type.shape, function.shape(conv->inputs[0]).back());
    if (precision == "int16") return nameOf({NarrowFormat::Int16, tile});
    for (const NarrowFormat format : {NarrowFormat::Bfloat16, NarrowFormat::Float16}) {
      if (precision == nameOf(format)) return nameOf({format, std::min<int64_t>(tile, 2)});
    }
  }
  if (precision == "int8" && !layer.lookups.empty())
    return nameOf({.format = NarrowFormat::Int8, .weightBits = kRoundedBits[0]});
  // Blocks whose rows the model leaves in float32 take bfloat16 only so.
  if (precision == "bfloat16" && contains(options, "bfloat16-unpacked") &&
      contains(options, "int8"))
    return "bfloat16-unpacked";
  return contains(options, precision) ? precision : std::string(kExactArithmetic);
}

/// Whether each node would run without the checks too.
std::vector<bool> neededNodes(const Graph& fused) {
  std::vector<bool> isNeeded(fused.size());
  for (const Output& output : fused.outputs()) isNeeded[output.node] = true;
  for (NodeId id = fused.size() - 1; id >= 0; --id) {
    if (fused[id].hasEffect() && fused[id].kind != Node::Kind::Check) isNeeded[id] = true;
    for (const NodeId input : fused[id].inputs) isNeeded[input] = isNeeded[input] || isNeeded[id];
  }
  return isNeeded;
}

/// Adds the arithmetics on weights in blocks, if the layer's can be rounded to those.
void offerBlocks(const Graph& fused, Layer& layer, std::vector<Arithmetic>& arithmetics) {
  const Node& call = fused[layer.call];
  const Node* product = roundableProductOf(*call.function);
  if (product == nullptr || !canBeNarrow(*call.function, *product, NarrowFormat::Int8)) return;
  layer.weights = constantIn(fused, call, product->inputs[1]);
  for (NodeId id = 0; id < fused.size() && hasTiedWeights(*call.function); ++id) {
    // A call follows the choice of one site at most.
    if (looksUpColumnsOf(fused, fused[id], layer.weights) &&
        arithmeticsFor(*fused[id].function).empty())
      layer.lookups.push_back(id);
  }
  // A lookup cannot read those bytes, so the table would be stored twice.
  if (!layer.lookups.empty())
    std::erase_if(arithmetics,
                  [](const Arithmetic& one) { return one.format == NarrowFormat::Int8; });
  for (const int64_t bits : kRoundedBits) {
    for (const NarrowFormat format : {NarrowFormat::Int16, NarrowFormat::Int8})
      arithmetics.push_back({.format = format, .weightBits = bits});
    if (product->type.dim(0) != 1)
      arithmetics.push_back({.format = NarrowFormat::Int8, .isUnpacked = true, .weightBits = bits});
  }
}

/// Of several products of one table, the first decides how its lookups read it.
void keepFirstOwners(std::vector<Layer>& layers) {
  std::set<NodeId> owned;
  for (Layer& layer : layers)
    std::erase_if(layer.lookups, [&](NodeId lookup) { return !owned.insert(lookup).second; });
}

}  // namespace

std::vector<Layer> layersOf(const Graph& fused) {
  const std::vector<std::vector<bool>> signs = nonNegativeNodes(fused);
  // A recipe must name the same layers with checks and without.
  const std::vector<bool> isNeeded = neededNodes(fused);
  const std::vector<int> uses = fused.useCounts();
  std::vector<Layer> layers;
  int calls = 0;
  for (NodeId id = 0; id < fused.size(); ++id) {
    const Node& node = fused[id];
    if (node.kind != Node::Kind::Call || node.type.elements() == 0 || !isNeeded[id]) continue;
    Layer layer{
        id, fmt::format("call{}", calls++), {{{}, std::string(kExactArithmetic), node.function}}};
    if (hasChosen(*node.function)) continue;
    std::vector<Arithmetic> arithmetics = arithmeticsFor(*node.function);
    offerBlocks(fused, layer, arithmetics);
    for (const DType dtype : cacheTypesFor(fused, uses, id))
      arithmetics.push_back({.cacheType = dtype});
    for (const Arithmetic& arithmetic : arithmetics)
      layer.options.push_back(optionFor(*node.function, signs[id], arithmetic));
    if (count(layer.options) > 1) layers.push_back(std::move(layer));
  }
  keepFirstOwners(layers);
  return layers;
}

Node OptionCalls::onStoredOperands(const Node& call, const Layer& layer,
                                   const ArithmeticOption& option) {
  if (option.cacheType != DType::Float32) return caches.reading(call, option.cacheType);
  const int64_t bits = option.weightBits;
  if (bits == 0) return call;
  const auto [entry, isNew] = rounded_.try_emplace({layer.site, bits});
  if (isNew) {
    entry->second = context_.rounder
                        ? context_.rounder(layer.site, option.name, layer.weights, bits)
                        : roundWeights(layer.weights, bits, "");
  }
  return withBlockWeights(graph_, call, layer.weights, entry->second, bits, option.isUnpacked);
}

void chooseArithmetic(IrModule& fused, const PassContext& context) {
  const std::string precision = context.wordOf(kPrecision);
  if (context.choices.empty() && precision == kExactArithmetic) return;
  const Graph source = std::exchange(fused.graph, {});
  const std::vector<Layer> layers = layersOf(source);
  std::map<NodeId, std::pair<const Layer*, const ArithmeticOption*>> chosen;
  for (const Layer& layer : layers) {
    std::vector<std::string> names(layer.options.size());
    std::ranges::transform(layer.options, names.begin(), &ArithmeticOption::name);
    const std::string name =
        context.choose(layer.site, names, preferredFor(precision, layer, names));
    chosen[layer.call] = {&layer,
                          &*std::ranges::find(layer.options, name, &ArithmeticOption::name)};
    for (const NodeId lookup : layer.lookups) chosen[lookup] = chosen[layer.call];
  }
  OptionCalls calls(fused, context);
  std::vector<NodeId> ids;
  for (Node node : source.nodes()) {
    for (NodeId& input : node.inputs) input = ids[input];
    if (const auto choice = chosen.find(count(ids)); choice != chosen.end()) {
      const auto [layer, option] = choice->second;
      if (layer->call == choice->first) node.function = option->function;
      node = calls.onStoredOperands(node, *layer, *option);
    }
    ids.push_back(fused.graph.add(std::move(node)));
  }
  for (Output output : source.outputs()) {
    output.node = ids[output.node];
    fused.graph.addOutput(std::move(output));
  }
  calls.caches.addStates();
  calls.caches.dropOriginals();
  fused.graph = removeDeadNodes(fused.graph);
}

}  // namespace hone
