#pragma once

#include "compiler/graph/ranges.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/index_check.h"
#include "compiler/ops/shape_formulas.h"

namespace hone {

class Builder;

/// A node of a growing graph, with which a decomposition reads like the formula that it stands for.
/// An axis may count from the end. One that is out of range is an Error, as is using no value.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, NodeId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const;
  NodeId id() const { return id_; }
  const Node& node() const;
  DType dtype() const { return node().type.dtype; }
  int rank() const { return node().type.rank(); }
  Dims dims() const { return node().type.dims(); }
  Dim dim(int64_t axis) const;
  bool varies() const { return node().type.varies(); }
  bool isEmpty() const { return node().type.elements() == 0; }
  bool isSingle() const { return node().type.elements() == 1; }

  /// These fail on an extent that varies, so code that needs a number never gets a wrong one.
  const Shape& shape() const;
  int64_t elements() const { return elementCount(shape()); }
  int64_t extent(int64_t axis) const;

  /// Whether it depends on no input, so that tensor() can give it.
  bool isKnown() const;
  Tensor tensor() const;
  /// Its elements, if they follow from constants and extents alone, and are few and whole.
  std::optional<Dims> formulas() const;

  /// The core operator `name`, with this as its first operand.
  Value op(std::string_view name, const std::vector<Value>& others = {}, Attrs attrs = {}) const;
  /// The same for one of ops/routines.h.
  Value routine(std::string_view name, const std::vector<Value>& others = {},
                Attrs attrs = {}) const;
  /// A scalar of this value's type.
  Value like(double number) const;
  Value cast(DType to) const;

  /// One extent may be -1, for what the others leave.
  Value reshape(Dims to) const;
  Value transpose(const Shape& order) const;
  Value moveAxis(int64_t from, int64_t to) const;
  Value broadcast(const Dims& to) const;
  Value unsqueeze(int64_t axis) const;
  Value squeeze(int64_t axis) const;
  /// With leading axes of 1, up to `axes` of them.
  Value withRank(int axes) const;
  /// These elements as a vector that broadcasts along `axis` of a tensor with `axes` axes.
  Value along(int64_t axis, int axes) const;
  Value slice(int64_t axis, const Dim& first, const Dim& length, int64_t step = 1) const;
  /// The same, where the caller knows that they lie within the axis.
  Value sliceWithin(int64_t axis, const Dim& first, const Dim& length, int64_t step = 1) const;
  Value reversed(int64_t axis) const { return slice(axis, dim(axis) - 1, dim(axis), -1); }
  Value stretch(int64_t axis, int64_t factor) const;
  Value pad(int64_t axis, const Dim& before, const Dim& after, const Value& fill) const;
  Value gather(int64_t axis, const Value& indices) const;
  /// The reduced axes stay, with an extent of 1, unless `keep` is false.
  Value reduce(std::string_view name, const Shape& axes, bool keep = true) const;

 private:
  using AddNode = NodeId (*)(Graph&, std::string_view, std::vector<NodeId>, Attrs);

  Value apply(AddNode add, std::string_view name, const std::vector<Value>& others,
              Attrs attrs) const;
  Value withExtent(const Dim& from, const Dim& to) const;
  Value withSinglesRepeated(const Dims& to) const;

  Builder* builder_ = nullptr;
  NodeId id_ = kNoNode;
};

using Values = std::vector<Value>;

/// Unrolled loops and expanded functions can ask for any number of nodes.
constexpr int kMostNodes = 1 << 21;

class Builder {
 public:
  explicit Builder(Graph& graph) : graph(graph), constants(graph), formulas(graph, constants) {}

  Value operator[](NodeId id);
  Value constant(Tensor data) { return (*this)[graph.addConstant(std::move(data))]; }
  Value scalar(DType dtype, double number);
  Value integers(const Shape& values, DType dtype = DType::Int64);
  /// `0, 1, ..., length - 1`.
  Value iota(const Dim& length, DType dtype = DType::Int64);
  /// Extents as values: a scalar, and a list.
  Value extent(const Dim& dim, DType dtype = DType::Int64);
  Value extents(const Dims& dims, DType dtype = DType::Int64);

  /// What the ranges do not prove is left for each run to check. What they refute is an Error.
  void requireAtMost(const Dim& lesser, const Dim& greater);
  void requireEqual(const Dim& a, const Dim& b);
  /// Whether the ranges prove that, or else the example shows it.
  bool isLikelyAtMost(const Dim& lesser, const Dim& greater) const;

  /// Adds the Check of a model's own indices, unless they are known to be in range.
  void checkIndices(Value indices, const Dims& extents, Negatives negatives = Negatives::FromEnd);
  /// The same for lengths from 0 to `most`.
  void checkLengths(const Value& lengths, const Dim& most) {
    checkIndices(lengths, {most + 1}, Negatives::Refused);
  }
  /// Adds a Check that no element of `values` is false or zero. `problem` names no node.
  void checkAll(Value values, const std::string& problem);
  void checkDivisor(const Value& divisor) { checkAll(divisor, "it divides by zero"); }

  /// One of ops/control.h.
  Value control(std::string_view op, const Values& inputs = {}, Attrs attrs = {});
  /// Ends any run in which the one bool `condition` is false. `problem` names no node.
  void requireAtRunTime(const Value& condition, const std::string& problem,
                        ErrorKind kind = ErrorKind::BadValue);

  /// A new dimension, which a run reads from the first element of the int64 `number`.
  Dim setExtent(const Value& number, Interval range);
  /// The bound of an extent that the graph does not limit. Fails if the user gave none.
  int64_t givenBound();
  bool isDataDependent(const Dim& dim) const;
  /// How many of the branches and loops that have been begun are still open.
  int depth() const { return count(branches_); }

  /// Lets a translation be tried, and then given up.
  struct Mark {
    NodeId nodes = 0;
    size_t dimensions = 0;
    size_t requirements = 0;
    int checkpoints = 0;
    std::vector<int> branches;
    size_t trips = 0;
  };
  Mark mark() const;
  void abandon(const Mark& mark);
  bool isAbandoned(NodeId id) const;

  /// The result of `make`, or else the one that it gave for `key` where that still holds.
  Dims remember(const std::string& key, const std::function<Dims()>& make);

  Graph& graph;
  ConstantValues constants;
  ShapeFormulas formulas;
  Ranges ranges;  ///< Starts with the dimensions of the inputs.
  std::optional<int64_t> maxExtent;
  std::map<int, int64_t> example;  ///< By symbol, the dimensions of a likely run, if one is known.
  std::vector<std::string> warnings;
  /// Is told of each equality that the formulas do not show.
  std::function<void(const Dim&, const Dim&)> onEquality;
  std::string label;       ///< Of the model's node that is being converted.
  Values trips;            ///< The number of the trip of each loop that is open.
  Value runs;              ///< The state that counts runs, once random numbers need it.
  Value seed;              ///< The state that seeds those whose operator has no seed.
  int draws = 0;           ///< The keys that those have taken.
  bool needsUser = false;  ///< An error has come that no other translation may pass over.

 private:
  void add(Requirement requirement);
  void requireSound(const Node& node);

  struct Remembered {
    Dims dims;
    NodeId since = 0;
    int depth = 0;
  };

  NodeId nextToCheck_ = 0;
  int checkpoints_ = 0;
  std::vector<std::pair<NodeId, NodeId>> abandoned_;  ///< From the first node to before the second.
  std::vector<int> branches_;                         ///< The checkpoint of each that is open.
  std::map<int, int> checkpointOfSymbol_;
  std::map<std::string, Remembered> remembered_;
};

/// A value, or a number that takes the type of the other operand.
class Operand {
 public:
  Operand(const Value& value) : value_(value) {}
  Operand(double number) : number_(number) {}
  Value beside(const Operand& other) const {
    return number_ ? other.value_.like(*number_) : value_;
  }

 private:
  Value value_;
  std::optional<double> number_;
};

Value binary(std::string_view op, const Operand& a, const Operand& b);
inline Value operator+(const Operand& a, const Operand& b) { return binary("add", a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return binary("sub", a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return binary("mul", a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return binary("div", a, b); }
inline Value minimum(const Operand& a, const Operand& b) { return binary("min", a, b); }
inline Value maximum(const Operand& a, const Operand& b) { return binary("max", a, b); }
inline Value equal(const Operand& a, const Operand& b) { return binary("equal", a, b); }
inline Value less(const Operand& a, const Operand& b) { return binary("less", a, b); }
inline Value lessEqual(const Operand& a, const Operand& b) { return binary("less_equal", a, b); }
inline Value clamp(const Value& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}
Value select(const Value& condition, const Operand& then, const Operand& otherwise);
Value concat(const Values& parts, int64_t axis);

/// `result`, with a note that it is the operation `name` of `operands`, which an external code
/// generator may then take whole. Absent operands are left out.
Value asComposite(const Value& result, const std::string& name, const Values& operands,
                  Attrs attrs);

/// Checks indices whose last axis holds the coordinates along the axes of `data` from `first` on.
void checkCoordinates(const Value& indices, const Dims& data, int64_t first,
                      Negatives negatives = Negatives::FromEnd);

/// An axis in `[0, rank)`, from one that may count from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
/// Normalized, sorted and distinct axes.
Shape normalizeAxes(Shape axes, int64_t rank);

}  // namespace hone
