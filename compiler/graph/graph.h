#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/support/tensor.h"

namespace hone {

using NodeId = int;
constexpr NodeId kNoNode = -1;

/// Attributes are integers only; a float, such as an epsilon, is a scalar operand.
struct Attrs : std::map<std::string, std::vector<int64_t>, std::less<>> {
  using map::map;

  /// For an attribute that holds extents, which may vary.
  Dims dims(std::string_view name) const;
  Attrs& set(const std::string& name, const Dims& dims);
  bool operator==(const Attrs&) const = default;

  /// The formulas of the attributes that vary. The map itself has their capacities.
  std::map<std::string, Dims, std::less<>> varying;
  std::string formula;  ///< Of an operator that a user has defined.
};

class Graph;

/// One tensor and how it is made.
struct Node {
  enum class Kind : uint8_t {
    Input,
    Parameter,  ///< In a fused function: a constant that the caller passes.
    Constant,   ///< `data`.
    Operator,   ///< `op` of `inputs`, with `attrs`.
    Call,       ///< `function` of `inputs`.
    Composite,  ///< Its first input, which the others and `attrs` describe as one operation `name`.
    External,   ///< The function `name` of a runtime module, of `inputs`.
    Check,    ///< Ends the run, naming `name`, at a bad value in its input; see ops/index_check.h.
    Routine,  ///< The algorithm `op` of `inputs`; see ops/routines.h.
    Control,  ///< `op` is control flow; see ops/control.h.
  };

  Kind kind = Kind::Operator;
  TensorType type;
  std::string op;
  std::vector<NodeId> inputs;
  Attrs attrs;
  Tensor data;
  std::shared_ptr<const Graph> function;
  std::string name;  ///< For an input, the model's.

  bool isConstant() const { return kind == Kind::Constant; }
  bool isScalar() const { return isConstant() && type.rank() == 0; }
  /// Whether it must run although nothing reads it.
  bool hasEffect() const {
    return kind == Kind::Check || (kind == Kind::Control && op != "cell" && op != "load");
  }
};

/// A result. Its shape may be a reshape of its node's, which then costs no copy.
struct Output {
  std::string name;
  NodeId node = 0;
  Dims shape;
};

/// Nodes in an order where operands come first. A fused function is a Graph with one output.
class Graph {
 public:
  NodeId add(Node node);
  NodeId addInput(std::string name, TensorType type);
  NodeId addConstant(Tensor data);
  void addOutput(std::string name, NodeId node);
  void addOutput(Output output) { outputs_.push_back(std::move(output)); }
  /// Takes their effects from the nodes from `first` on, so that they are dropped unless read.
  void abandon(NodeId first);

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const Shape& shape(NodeId id) const { return nodes_[id].type.shape; }
  Dims dims(NodeId id) const { return nodes_[id].type.dims(); }
  int size() const { return count(nodes_); }
  const std::deque<Node>& nodes() const { return nodes_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  std::vector<NodeId> inputs() const;

  /// How often each node is an operand or an output.
  std::vector<int> useCounts() const;

  /// Those that its types and attributes use, in order.
  std::vector<Symbol> symbols() const;

  /// Of a function with symbols: the values that its schedule is for.
  Point point;

 private:
  std::deque<Node> nodes_;  // Adding a node leaves references to the others valid.
  std::vector<Output> outputs_;
};

/// Adds to `graph` what stands for `node`, whose inputs already refer to `graph`.
using NodeRewrite = std::function<NodeId(Graph& graph, Node node, NodeId original)>;

/// Rebuilds a graph node by node, then drops what no output needs. Inputs and effects stay.
Graph rewriteGraph(const Graph& source, const NodeRewrite& rewrite);
Graph removeDeadNodes(const Graph& source);

/// The same nodes, with each symbol replaced. The functions of its calls stay as they are.
Graph substitute(const Graph& source, const std::function<Dim(const Symbol&)>& valueOf);
Node substitute(Node node, const std::function<Dim(const Symbol&)>& valueOf);

std::string print(const Graph& graph);

/// What a fused function's text says of its constants. It never holds a name or a weight.
enum class TextDetail : uint8_t {
  Structure,  ///< Which operands are constant.
  Linking,    ///< Also which of them are linked.
  Scalars,    ///< Also the values of scalars.
};

std::string canonicalText(const Graph& function, TextDetail detail);

/// One operator with the types of its operands, and nothing of its surroundings.
std::string signatureOf(const Graph& graph, const Node& node);

}  // namespace hone
