#include "tests/support/operator_cases.h"

#include "compiler/support/error.h"
#include "compiler/support/result.h"

namespace hone::test {
namespace {

class CaseMaker {
 public:
  explicit CaseMaker(uint64_t seed) : random_(seed), g_(seed) {}

  Graph make(std::string_view op) {
    const OpDef& def = findOp(op);
    NodeId result = kNoNode;
    if (op == "iota") {
      result =
          g_.op(op, {g_.input({}, DType::Int64)}, {{"shape", {large()}}, {"start", {small()}}});
    } else if (op == "append") {
      const int64_t width = large();
      const NodeId cache = g_.input({small(), width});
      result = g_.op(op, {cache, g_.input({small(), width})});
    } else if (op == "compute" || op == "map") {
      result = epilogue(op == "map" ? mapped() : computed());
    } else if (op == "narrow" || op == "widen") {
      result = roundTrip();
    } else if (op == "gather_blocks" || op == "gather_columns") {
      result = columnLookup(op);
    } else if (op == "expert_matmul") {
      const Shape weights{small(), large(), large()};
      const int64_t rows = small();
      result = epilogue(g_.op(
          op, {g_.input({rows, weights[1]}), g_.weights(weights), g_.input({rows}, DType::Int64)}));
    } else if (def.fusion <= Fusion::Broadcast) {
      result = elementwise(def);
    } else if (def.fusion == Fusion::Injective) {
      result = op.starts_with("gather") ? gather(op) : movement(op);
    } else if (op == "block_matmul") {
      result = epilogue(blockMatmul());
    } else if (op == "matmul" || op == "conv" || op.ends_with("pool")) {
      result = epilogue(op == "matmul" ? matmul() : window(op));
    } else {
      result = overAxes(op);
    }
    return g_.returning(result);
  }

 private:
  int64_t small() { return random_.pick<int64_t>({1, 1, 2, 3, 5, 7}); }
  int64_t large() { return random_.pick<int64_t>({1, 3, 7, 13, 16, 17, 31, 37, 48, 67}); }
  Shape shape() { return {small(), small(), large()}; }
  NodeId operand(const Shape& extents) {
    return random_.chance(0.5) ? g_.input(extents) : g_.weights(extents);
  }

  Shape broadcastable(Shape extents) {
    for (int64_t& extent : extents) extent = random_.chance(0.3) ? 1 : extent;
    return extents;
  }

  /// An input whose integers, which are small, spread over the whole of their type.
  NodeId wide(const Shape& extents, DType dtype) {
    const NodeId x = g_.input(extents, dtype);
    if (isFloat(dtype) || dtype == DType::Bool) return x;
    return g_.op("mul", {x, scalarOfType(g_, dtype, 0x5851f42d4c957f2d)});
  }

  /// Whole numbers up to a fixed largest one, so that none lies at the edge of a step.
  NodeId roundTrip() {
    const int64_t format = random_.pick<int64_t>({2, 3, 16});
    const NodeId whole = g_.op("floor", {g_.op("mul", {g_.input(shape()), scalar(g_, 100)})});
    const NodeId x = g_.op("pad", {whole, scalar(g_, format == 2 ? 255 : 127)},
                           {{"before", {0, 0, 0}}, {"after", {0, 0, 1}}});
    return g_.op("widen", {g_.op("narrow", {x}, {{"format", {format}}})},
                 {{"format", {format}}, {"columns", {g_.shape(x).back()}}});
  }

  NodeId quantization(std::string_view op, const Shape& extents) {
    const DType bytes = random_.pick<DType>({DType::Int8, DType::UInt8});
    return g_.op(op, {g_.input(extents, op == "quantize" ? DType::Float32 : bytes),
                      scalar(g_, 0x1p-8F), g_.input(broadcastable(extents), bytes)});
  }

  NodeId elementwise(const OpDef& def) {
    const Shape extents = shape();
    const DType any = allDTypes()[random_.below(count(allDTypes()))].dtype;
    if (def.name == "cast") {
      const NodeId wide = g_.op("mul", {g_.input(extents), scalar(g_, 300)});
      const NodeId narrow = g_.op("cast", {wide}, {{"to", {static_cast<int64_t>(any)}}});
      const DType next = allDTypes()[random_.below(count(allDTypes()))].dtype;
      return g_.op("cast", {narrow}, {{"to", {static_cast<int64_t>(next)}}});
    }
    if (def.name.ends_with("quantize")) return quantization(def.name, extents);
    if (def.name == "bitcast")
      return g_.op("bitcast", {g_.input(extents)}, {{"to", {static_cast<int64_t>(DType::Int32)}}});
    const auto accepts = [&](DType candidate) {
      const OpTypes types{std::vector<TensorType>(def.arity, {candidate, {}}), {}};
      return def.name == "select" || attempt([&] { return def.infer(types); });
    };
    DType dtype = random_.chance(0.5) ? any : DType::Float32;
    while (!accepts(dtype)) dtype = allDTypes()[random_.below(count(allDTypes()))].dtype;
    if (def.name == "batch_norm") dtype = DType::Float32;
    std::vector<NodeId> inputs{def.name == "select" ? g_.input(extents, DType::Bool)
                                                    : wide(extents, dtype)};
    while (count(inputs) < def.arity) {
      inputs.push_back(def.name == "batch_norm"        ? g_.weights({extents.back()}, 0.5)
                       : def.name.starts_with("shift") ? g_.input(extents, dtype)
                                                       : wide(broadcastable(extents), dtype));
    }
    return g_.op(def.name, inputs);
  }

  NodeId movement(std::string_view op) {
    const Shape from = shape();
    const NodeId x = g_.input(op == "broadcast" ? broadcastable(from) : from);
    if (op == "broadcast") return g_.op(op, {x}, {{"shape", from}});
    if (op == "stretch") return g_.op(op, {x}, {{"factors", {1, small(), small()}}});
    if (op == "pad")
      return g_.op(op, {x, scalar(g_, 2)},
                   {{"before", {0, small(), small() - 1}}, {"after", {1, 0, large()}}});
    if (op == "slice") {
      return g_.op(op, {x},
                   {{"starts", {0, from[1] - 1, from[2] / 3}},
                    {"steps", {1, -1, 2}},
                    {"shape", {from[0], from[1], ceilDiv(from[2] - from[2] / 3, 2)}}});
    }
    if (op == "concat") {
      const int axis = random_.below(3);
      Shape other = from;
      other[axis] = large();
      return g_.op(op, {x, operand(other), x}, {{"axis", {axis}}});
    }
    const NodeId moved = g_.op("transpose", {x},
                               {{"order", random_.pick<Shape>({{2, 0, 1}, {1, 0, 2}, {0, 2, 1}})}});
    if (op == "transpose") return moved;
    require(op == "reshape", "no test case for {}", op);
    return g_.op(op, {moved}, {{"shape", {from[1], from[2], from[0]}}});
  }

  NodeId gather(std::string_view op) {
    Shape extents = shape();
    const NodeId data = operand(extents);
    const int axis = random_.below(3);
    if (op == "gather_nd") {
      const NodeId indices = g_.input({extents[0], large(), 1 + random_.below(2)}, DType::Int64);
      return g_.op(op, {data, indices}, {{"batch_axes", {random_.below(2)}}});
    }
    extents[axis] = large();
    const NodeId raw = g_.input(op == "gather" ? Shape{small(), small()} : extents, DType::Int32);
    return g_.op(op, {data, g_.op("sub", {raw, scalarOfType(g_, DType::Int32, 3)})},
                 {{"axis", {axis}}});
  }

  NodeId overAxes(std::string_view op) {
    const Shape extents = shape();
    std::vector<NodeId> inputs{g_.input(extents)};
    if (op == "layer_norm")
      inputs.insert(inputs.end(),
                    {g_.weights({extents[2]}), g_.weights({extents[2]}), scalar(g_, 0.01F)});
    return g_.op(op, inputs,
                 {{"axes", random_.pick<Shape>({{2}, {2}, {1}, {0, 1}, {1, 2}, {0, 1, 2}})}});
  }

  NodeId matmul() {
    const int64_t batch = small();
    const int64_t depth = random_.chance(0.2) ? 263 : large();
    const NodeId left = g_.input({batch, large(), depth});
    if (random_.chance(0.3))
      return g_.op("matmul", {left, transpose(g_, g_.input({batch, large(), depth}), {0, 2, 1})});
    return g_.op("matmul", {left, operand({random_.chance(0.5) ? batch : 1, depth, large()})});
  }

  NodeId mapped() {
    Attrs attrs;
    attrs.formula = "t0 = x0 - x1; if(t0 < float32(0), exp(t0), t0 * t0)";
    const Shape extents = shape();
    return g_.op("map", {g_.input(extents), operand(broadcastable(extents))}, attrs);
  }

  NodeId computed() {
    const Shape extents{large(), large()};
    const int64_t depth = large();
    const std::string before = fmt::format("if(0 < i0, x0[i0 - 1, {}], float32(0))", depth - 1);
    const std::string clamped =
        fmt::format("x1[min(i0 * i1, {}), (i1 + 1) % {}]", depth - 1, extents[1]);
    const std::string stencil =
        before + " + x0[i0, 0] * if(0 < i0, x0[i0 - 1, 0], float32(1)) + " + clamped;
    Attrs attrs{{"shape", extents}, {"reduction", {depth}}};
    attrs.formula = random_.pick<std::string>(
        {"reduce_min(x0[i0, i2] + x1[i2, i1])", "t0 = x0[i0, i2] - x1[i2, i1]; reduce_sum(t0 * t0)",
         "reduce_sum(x0[i0, i2] * x1[i2, i1])",
         "reduce_max(if(i2 <= i1, x0[i0, i2] * float32(i1 - i2), x1[i2, i1]))", stencil});
    if (attrs.formula == stencil) attrs["reduction"] = {};
    return g_.op("compute", {g_.input({extents[0], depth}), operand({depth, extents[1]})}, attrs);
  }

  NodeId randomBits(DType dtype, const Shape& extents, uint64_t mask) {
    Shape values(elementCount(extents));
    for (int64_t& value : values) value = static_cast<int64_t>(random_.next() & mask);
    return g_.addConstant(Tensor::ofIntegers({dtype, extents}, values));
  }

  struct Blocks {
    int64_t bits = 0;
    int64_t depth = 0;
    NodeId words = kNoNode;
    NodeId scales = kNoNode;
    NodeId zeros = kNoNode;
  };

  Blocks blocks(const Shape& experts) {
    const int64_t bits = random_.pick<int64_t>({2, 3, 4, 4, 5, 6, 8});
    const int64_t block =
        random_.pick<int64_t>(bits % 4 == 0 ? Shape{8, 16, 32, 64} : Shape{32, 64});
    Shape scales = experts;
    scales.insert(scales.end(), {small(), large()});
    Shape words = scales;
    words.end()[-2] *= block * bits / 32;
    return {bits, scales.end()[-2] * block, randomBits(DType::UInt32, words, UINT32_MAX),
            random_.chance(0.5) ? g_.weights(scales) : randomBits(DType::Int8, scales, UINT8_MAX),
            randomBits(DType::UInt8, random_.chance(0.5) ? scales : Shape(), (1 << bits) - 1)};
  }

  NodeId blockMatmul() {
    const bool hasExperts = random_.chance(0.25);
    const auto [bits, depth, words, scales, zeros] = blocks(hasExperts ? Shape{small()} : Shape());
    Attrs attrs{{"bits", {bits}}};
    if (random_.chance(0.7)) attrs["narrow"] = {random_.pick<int64_t>({3, 5})};
    const int64_t rows = large();
    // Whole multiples of one step leave no rounding near a tie.
    std::vector operands{g_.op("round_even", {g_.input({rows, depth})}), words, scales, zeros};
    if (hasExperts) operands.push_back(g_.input({rows}, DType::Int64));
    return g_.op("block_matmul", operands, attrs);
  }

  NodeId columnLookup(std::string_view op) {
    const NodeId indices = g_.input({small(), small()}, DType::Int64);
    if (op == "gather_columns") return g_.op(op, {operand({large(), large()}), indices});
    const auto [bits, depth, words, scales, zeros] = blocks({});
    return g_.op(op, {words, indices, scales, zeros}, {{"bits", {bits}}});
  }

  NodeId window(std::string_view op) {
    const bool plain = op == "conv" && random_.chance(0.4);  // The kind that Winograd takes.
    const auto between = [&](int least, int most, int usual) -> int64_t {
      return plain ? usual : least + random_.below(most - least + 1);
    };
    const Shape size{between(1, 3, 3), between(1, 3, 3)};
    Attrs attrs{{"strides", {between(1, 2, 1), between(1, 2, 1)}},
                {"dilations", {between(1, 2, 1), 1}},
                {"pads", {random_.below(2), random_.below(2), random_.below(2), random_.below(3)}}};
    const int64_t groups = plain ? 1 : random_.pick<int64_t>({1, 1, 3, 19});
    const int64_t perGroup = groups == 1 ? large() : groups == 3 ? small() : 1;
    const NodeId x = g_.input({1 + random_.below(2), 4 + small(),
                               random_.pick<int64_t>({3, 7, 13, 23}), groups * perGroup});
    attrs[op == "conv" ? "groups" : "window"] = op == "conv" ? Shape{groups} : size;
    if (op != "conv") return g_.op(op, {x}, attrs);
    const Shape filter{size[0], size[1], perGroup, groups * (groups == 19 ? 1 : large())};
    return g_.op(op, {x, plain ? g_.weights(filter) : operand(filter)}, attrs);
  }

  NodeId epilogue(NodeId value) {
    if (random_.chance(0.3)) return value;
    return g_.op("relu", {g_.op("add", {value, operand(broadcastable(g_.shape(value)))})});
  }

  Random random_;
  TestGraph g_;
};

}  // namespace

Graph operatorCase(std::string_view op, uint64_t seed) { return CaseMaker(seed).make(op); }

}  // namespace hone::test
