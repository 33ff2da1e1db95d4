#include "compiler/passes/grouping_options.h"

#include <array>
#include <set>

#include "compiler/ops/control.h"
#include "compiler/ops/encoding.h"
#include "compiler/ops/narrow_product.h"
#include "compiler/ops/narrow_tensor.h"
#include "compiler/passes/batch_slices.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

using RegroupingKind = Regrouping::Kind;

/// The words of sites and options, by kind. Groupings store them.
constexpr std::array kKindWords{"joined", "chained", "unchained", "split",    "blocked",
                                "merged", "sliced",  "encoded",   "narrowed", "rounded-once"};

/// A smaller tensor stays in the second-level cache between two calls.
constexpr int64_t kWorthChainingBytes = int64_t{512} << 10;
/// A larger tensor does not stay in a thread's share of the last-level cache.
constexpr int64_t kWorthSlicingBytes = int64_t{8} << 20;
/// The slices are joined by one concat, whose code grows with their number.
constexpr int64_t kMostSlices = 64;
constexpr int kMostChainedNodes = 128;

/// Products step through long rows, which fall into few cache sets. Windows read one line of a
/// pixel.
constexpr int64_t kProductBlock = 64;
constexpr int64_t kWindowBlock = 16;
constexpr int64_t kFewestBlocks = 4;

bool isHeavy(const Node& node) {
  return node.kind == Node::Kind::Operator && findOp(node.op).fusion == Fusion::Heavy;
}

bool hasOp(const Graph& function, std::string_view op) {
  return std::ranges::count(function.nodes(), op, &Node::op) > 0;
}

/// Its only heavy operator, or null.
const Node* anchorOf(const Graph& function) {
  if (std::ranges::count_if(function.nodes(), isHeavy) != 1) return nullptr;
  return &*std::ranges::find_if(function.nodes(), isHeavy);
}

bool isNarrow(const Graph& function) {
  return std::ranges::any_of(function.nodes(), [](const Node& node) {
    return node.attrs.contains(kNarrowAttribute.name);
  });
}

/// A narrow product rounds a softmax in its own call otherwise than any other operand, and no
/// grouping may change an error.
bool roundsSoftmax(const Graph& producer, const Graph& product) {
  return hasOp(producer, "softmax") && isNarrow(product);
}

/// Whether it is a narrow product whose scales belong to the rows of its data, if it has any.
bool roundsRowByRow(const Graph& function, const Node& node) {
  const std::optional<NarrowFormat> format = narrowFormatOf(node.attrs);
  if (!format || format == NarrowFormat::Float16 || node.attrs.contains(kSplitAttribute.name) ||
      function.dims(node.inputs[0]).back().varies())
    return false;
  return node.op == "matmul" ||
         (node.op == "conv" && sharesRoundedImage(node.attrs, function.shape(node.inputs[1])));
}

/// Whether it is a reshape that leaves each row whole.
bool renumbersRows(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.op == "reshape" && node.type.rank() > 0 && graph[node.inputs[0]].type.rank() > 0 &&
         graph.dims(id).back() == graph.dims(node.inputs[0]).back();
}

bool isProductOrWindow(const Node* anchor) {
  return anchor != nullptr && !anchor->attrs.contains("axes");
}

/// Whether it multiplies its one input by constant columns, and treats each column by itself.
bool isMergeable(const Graph& function) {
  const Node* product = anchorOf(function);
  if (product == nullptr || product->op != "matmul" || count(function.inputs()) != 1 ||
      product->type.dims().back().varies())
    return false;
  enum class Role : uint8_t { Rows, Columns, Result };
  std::vector<Role> roles;
  for (const Node& node : function.nodes()) {
    const auto reads = [&](Role role) {
      return std::ranges::any_of(node.inputs, [&](NodeId input) { return roles[input] == role; });
    };
    if (&node == product) {
      if (roles[node.inputs[0]] != Role::Rows || roles[node.inputs[1]] != Role::Columns)
        return false;
      roles.push_back(Role::Result);
    } else if (node.kind == Node::Kind::Input || (node.op == "reshape" && reads(Role::Rows))) {
      roles.push_back(Role::Rows);
    } else if (node.kind != Node::Kind::Operator) {
      if (!node.isScalar() && node.type.shape.back() != product->type.shape.back()) return false;
      roles.push_back(Role::Columns);
    } else {
      if (!isElementwise(node) || !reads(Role::Result) || reads(Role::Rows)) return false;
      roles.push_back(Role::Result);
    }
  }
  return true;
}

class OptionFinder {
 public:
  explicit OptionFinder(const Graph& graph)
      : graph_(graph), readers_(graph.size()), keys_(graph.size()) {
    int barriers = 0;
    for (const Node& node : graph.nodes())
      stretches_.push_back(isJump(node) || node.op == "store" ? ++barriers : barriers);
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId input : std::set(graph[id].inputs.begin(), graph[id].inputs.end()))
        readers_[input].push_back(id);
    }
    for (const Output& output : graph.outputs()) outputs_.insert(output.node);
  }

  std::vector<Regrouping> slices() && {
    addSlices();
    return std::move(found_);
  }

  std::vector<Regrouping> all() && {
    addSlices();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      addMerges(id);
      if (!isCall(id)) continue;
      addSplits(id);
      addEncodings(id);
      addNarrowing(id);
      if (!isInternal(id)) continue;
      addJoins(id);
      addBlocks(id);
    }
    return std::move(found_);
  }

 private:
  bool isCall(NodeId id) const {
    return graph_[id].kind == Node::Kind::Call && graph_[id].type.elements() > 0;
  }
  const Graph& functionOf(NodeId id) const { return *graph_[id].function; }

  /// Whether only calls read it, so that its form is ours to choose.
  bool isInternal(NodeId id) const {
    return !outputs_.contains(id) && !readers_[id].empty() &&
           std::ranges::all_of(readers_[id], [&](NodeId reader) { return isCall(reader); });
  }

  const std::string& keyOf(NodeId id) {
    if (keys_[id].empty())
      keys_[id] = stableHash(canonicalText(functionOf(id), TextDetail::Structure));
    return keys_[id];
  }

  void add(RegroupingKind kind, std::vector<NodeId> calls, int64_t size = 0,
           std::string option = "") {
    constexpr size_t kDigits = 12;
    const auto isElsewhere = [&](NodeId call) { return stretches_[call] != stretches_[calls[0]]; };
    if (std::ranges::any_of(calls, isElsewhere)) return;
    const std::string word = kKindWords.at(static_cast<size_t>(kind));
    std::string keys = word;
    for (const NodeId call : calls) keys += keyOf(call);
    const std::string site = std::string(kGroupingSitePrefix) + stableHash(keys).substr(0, kDigits);
    if (option.empty()) option = size > 0 ? word + std::to_string(size) : word;
    std::set<NodeId>& taken = taken_[site + option];
    if (std::ranges::any_of(calls, [&](NodeId call) { return taken.contains(call); })) return;
    taken.insert(calls.begin(), calls.end());
    found_.push_back({kind, std::move(calls), size, site, option});
  }

  void addSplits(NodeId id) {
    const Graph& function = functionOf(id);
    if (roundsSoftmax(function, function)) return;
    if (hasOp(function, "keep")) return add(RegroupingKind::Unchain, {id});
    // The temporaries of such a function can crowd a tile's sums out of the registers.
    const auto isLong = [](const Node& node) {
      return contains(std::array{"gelu", "erf", "tanh", "exp", "sigmoid", "log", "pow"}, node.op);
    };
    if (isProductOrWindow(anchorOf(function)) && std::ranges::any_of(function.nodes(), isLong))
      add(RegroupingKind::SplitEpilogue, {id});
  }

  void addEncodings(NodeId id) {
    int number = 0;
    for (const EncodingOption& option : encodingOptionsOf(functionOf(id)))
      add(RegroupingKind::Encode, {id}, number++, option.name);
  }

  void addJoins(NodeId id) {
    const NodeId reader = readers_[id][0];
    const Graph& first = functionOf(id);
    const Graph& second = functionOf(reader);
    if (count(readers_[id]) > 1 || first.size() + second.size() > kMostChainedNodes) return;
    if (isProductOrWindow(anchorOf(first)) && second.size() == 2 && hasOp(second, "transpose"))
      return add(RegroupingKind::Join, {id, reader});
    if (graph_[id].type.bytes() >= kWorthChainingBytes &&
        std::ranges::any_of(first.nodes(), isHeavy) && feedsOnlyAnchor(id, reader) &&
        !roundsSoftmax(first, second))
      add(RegroupingKind::Chain, {id, reader});
  }

  /// The parts of a chain share nothing but the tensor between them.
  bool feedsOnlyAnchor(NodeId id, NodeId reader) const {
    const Graph& function = functionOf(reader);
    const Node* anchor = anchorOf(function);
    if (anchor == nullptr || count(function.inputs()) == 0) return false;
    const NodeId operand = operandFor(id, reader);
    return anchor->inputs[0] == operand && function.useCounts()[operand] == 1;
  }

  /// What stands for the tensor in the function of a call that reads it.
  NodeId operandFor(NodeId id, NodeId reader) const {
    std::vector<NodeId> activations = graph_[reader].inputs;
    std::erase_if(activations, [&](NodeId input) { return graph_[input].isConstant(); });
    return functionOf(reader).inputs().at(std::ranges::find(activations, id) - activations.begin());
  }

  void addBlocks(NodeId id) {
    const Node* reader = anchorOf(functionOf(readers_[id][0]));
    if (!isProductOrWindow(anchorOf(functionOf(id))) || !isProductOrWindow(reader) ||
        graph_[id].type.dtype != DType::Float32 || graph_[id].type.varies() ||
        !feedsOnlyAnchor(id, readers_[id][0]))
      return;
    const bool isWindow = reader->attrs.contains("window") ||
                          (reader->op == "conv" && reader->attrs.at("groups")[0] > 1);
    const int64_t block = isWindow ? kWindowBlock : kProductBlock;
    const int64_t columns = graph_.shape(id).back();
    if (columns % block != 0 || columns < kFewestBlocks * block ||
        graph_[id].type.elements() == columns)
      return;
    std::vector<NodeId> calls{id};
    calls.insert(calls.end(), readers_[id].begin(), readers_[id].end());
    add(RegroupingKind::Block, std::move(calls), block);
  }

  struct Rounding {
    Attrs attrs;
    bool isOnlyUse = true;
  };

  /// How the reader's product rounds the rows of the tensor, if it does.
  std::optional<Rounding> roundingOf(NodeId id, NodeId reader) const {
    const Node* product = isCall(reader) ? anchorOf(functionOf(reader)) : nullptr;
    if (product == nullptr || !roundsRowByRow(functionOf(reader), *product)) return std::nullopt;
    const Graph& function = functionOf(reader);
    const std::vector<int> uses = function.useCounts();
    Rounding rounding{narrowingFor(*product)};
    for (NodeId data = product->inputs[0];; data = function[data].inputs[0]) {
      rounding.isOnlyUse = rounding.isOnlyUse && uses[data] == 1;
      if (data == operandFor(id, reader)) return rounding;
      if (!renumbersRows(function, data)) return std::nullopt;
    }
  }

  /// A result that is also needed in float32 is rounded by a call of its own, which saves nothing
  /// unless products share it.
  void addNarrowing(NodeId id) {
    std::set<NodeId> calls{id};
    std::optional<Attrs> first;
    bool needsFloats = false;
    for (std::vector<NodeId> aliases{id}; !aliases.empty();) {
      const NodeId tensor = aliases.back();
      aliases.pop_back();
      needsFloats = needsFloats || outputs_.contains(tensor);
      for (const NodeId reader : readers_[tensor]) {
        const std::optional<Rounding> rounding = roundingOf(tensor, reader);
        if (rounding && !first) first = rounding->attrs;
        if (rounding && first == rounding->attrs) {
          calls.insert(reader);
          needsFloats = needsFloats || !rounding->isOnlyUse;
        } else if (renumbersRows(graph_, reader)) {
          aliases.push_back(reader);
        } else {
          needsFloats = true;
        }
      }
    }
    const bool isAlone = !needsFloats && functionOf(id).size() < kMostChainedNodes;
    if (count(calls) > (isAlone ? 1 : 2)) {
      add(isAlone ? RegroupingKind::Narrow : RegroupingKind::NarrowCopy,
          {calls.begin(), calls.end()});
    }
  }

  void addMerges(NodeId id) {
    if (count(readers_[id]) < 2 || graph_[id].isConstant()) return;
    std::map<std::string, std::vector<NodeId>> siblings;
    for (const NodeId reader : readers_[id]) {
      if (isCall(reader) && isInternal(reader) && isMergeable(functionOf(reader)))
        siblings[canonicalText(functionOf(reader), TextDetail::Scalars)].push_back(reader);
    }
    for (auto& [text, calls] : siblings) {
      const int products = count(calls);
      std::set<NodeId> readers;
      for (const NodeId call : calls) readers.insert(readers_[call].begin(), readers_[call].end());
      calls.insert(calls.end(), readers.begin(), readers.end());
      if (products > 1) add(RegroupingKind::Merge, calls, products);
    }
  }

  bool touchesLargeTensor(NodeId id) const {
    const auto isLarge = [&](NodeId tensor) {
      return !graph_[tensor].isConstant() && graph_[tensor].type.bytes() >= kWorthSlicingBytes;
    };
    return isLarge(id) || std::ranges::any_of(graph_[id].inputs, isLarge);
  }

  /// A run has no other call between its own, and starts and ends at a large tensor.
  void addSlices() {
    const int64_t batch = batchOf(graph_);
    if (batch < 2) return;
    std::vector<NodeId> run;
    for (NodeId id = 0; id <= graph_.size(); ++id) {
      if (id < graph_.size() && graph_[id].inputs.empty() && !isCall(id)) continue;
      if (id < graph_.size() && isCall(id) && functionOf(id).symbols().empty() &&
          takesSlices(functionOf(id), batch)) {
        if (!run.empty() || touchesLargeTensor(id)) run.push_back(id);
        continue;
      }
      while (!run.empty() && !touchesLargeTensor(run.back())) run.pop_back();
      if (paysForCopies(run)) addSliceSizes(run, batch);
      run.clear();
    }
  }

  /// The inputs and the results of a run are copied, so more than those must stay inside it.
  bool paysForCopies(const std::vector<NodeId>& run) const {
    constexpr int64_t kLeastGain = 2;
    const auto isInRun = [&](NodeId id) { return std::ranges::binary_search(run, id); };
    int64_t inside = 0;
    std::set<NodeId> copied;
    for (const NodeId id : run) {
      if (!outputs_.contains(id) && std::ranges::all_of(readers_[id], isInRun)) {
        inside += graph_[id].type.bytes();
      } else {
        copied.insert(id);
      }
      for (const NodeId input : graph_[id].inputs) {
        if (!graph_[input].isConstant() && !isInRun(input)) copied.insert(input);
      }
    }
    int64_t bytes = 0;
    for (const NodeId id : copied) bytes += graph_[id].type.bytes();
    return inside > kLeastGain * bytes;
  }

  /// The smallest slice that is allowed, and the next two.
  void addSliceSizes(const std::vector<NodeId>& run, int64_t batch) {
    constexpr int kSizes = 3;
    int sizes = 0;
    for (int64_t slices = std::min(batch, kMostSlices); slices > 1 && sizes < kSizes; --slices) {
      if (batch % slices != 0) continue;
      add(RegroupingKind::Slice, run, batch / slices);
      ++sizes;
    }
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> readers_;
  /// No work may move across a jump, or a store into a cell that it reads.
  std::vector<int> stretches_;
  std::set<NodeId> outputs_;
  std::vector<std::string> keys_;
  std::map<std::string, std::set<NodeId>> taken_;  ///< The calls of each option of each site.
  std::vector<Regrouping> found_;
};

}  // namespace

std::vector<Regrouping> regroupingsOf(const Graph& fused) { return OptionFinder(fused).all(); }

SiteChoices preferredGrouping(const Graph& fused) {
  // Each slice reads the weights again, so it must bring enough work to hide that.
  constexpr int64_t kMostWeightsPerActivation = 4;
  SiteChoices grouping;
  for (const Regrouping& option : OptionFinder(fused).slices()) {
    int64_t activations = 0;
    int64_t weights = 0;
    for (const NodeId call : option.calls) {
      activations += fused[call].type.bytes() / batchOf(fused) * option.size;
      for (const Tensor& operand :
           operandsOf(*fused[call].function, constantsOf(fused, fused[call])))
        weights += operand.defined() ? operand.type().bytes() : 0;
    }
    if (kMostWeightsPerActivation * activations >= weights)
      grouping.try_emplace(option.site, option.option);
  }
  return grouping;
}

}  // namespace hone
