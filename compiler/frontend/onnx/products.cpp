#include "compiler/frontend/onnx/node.h"
#include "compiler/ops/integer_product.h"

namespace hone {
namespace {

/// NumPy's matmul: a vector on either side is a matrix for the product, and a vector again after
/// it.
Value withVectors(const Value& a, const Value& b,
                  const std::function<Value(const Value&, const Value&)>& multiply) {
  Value product = multiply(a.rank() == 1 ? a.unsqueeze(0) : a, b.rank() == 1 ? b.unsqueeze(1) : b);
  if (a.rank() == 1) product = product.squeeze(-2);
  return b.rank() == 1 ? product.squeeze(-1) : product;
}

Value matmul(const Value& a, const Value& b) { return a.op("matmul", {b}).cast(a.dtype()); }

Value convertMatMulInteger(OnnxNode& node) {
  Value rowZero = node.optional(2);
  if (rowZero && rowZero.rank() == 1) rowZero = rowZero.unsqueeze(1);
  return withVectors(node[0], node[1], [&](const Value& a, const Value& b) {
    return integerProduct("matmul", {}, {a, rowZero}, {b, node.optional(3)});
  });
}

Value convertGemm(OnnxNode& node) {
  const auto matrix = [&](int position, const std::string& flag) {
    return node[position].transpose(node.flag(flag) ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [&](const Value& value, float factor) {
    require(isFloat(value.dtype()) || factor == std::floor(factor),
            "integers cannot be scaled by {}", factor);
    return factor == 1 ? value : value * factor;
  };
  const Value left = matrix(0, "transA");
  const Value product = scaled(matmul(left, matrix(1, "transB")), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  if (node.has(2)) node[2].broadcast(product.dims());  // Fails if it would enlarge the result.
  return !node.has(2) || beta == 0 ? product : product + scaled(node[2], beta);
}

/// A tensor with one letter for each axis. The axes of an ellipsis get control characters.
struct Labelled {
  Value value;
  std::string labels;

  std::string where(const std::function<bool(char)>& wanted) const {
    std::string found;
    std::ranges::copy_if(labels, std::back_inserter(found), wanted);
    return found;
  }

  Dims extentsOf(const std::string& some) const {
    Dims extents;
    for (const char label : some) extents.push_back(value.dims()[labels.find(label)]);
    return extents;
  }

  Value inOrder(const std::string& wanted) const {
    Shape order;
    for (const char label : wanted) order.push_back(static_cast<int64_t>(labels.find(label)));
    return value.transpose(order);
  }

  Value asMatrices(const std::string& batch, const std::string& rows,
                   const std::string& columns) const {
    Dims shape = extentsOf(batch);
    shape.insert(shape.end(), {extentsOf(rows).product(), extentsOf(columns).product()});
    return inOrder(batch + rows + columns).reshape(shape);
  }

  Labelled keeping(const std::string& needed) const {
    Shape summed;
    for (int axis = 0; axis < count(labels); ++axis) {
      if (!contains(needed, labels[axis])) summed.push_back(axis);
    }
    return {value.reduce("reduce_sum", summed, false),
            where([&](char label) { return contains(needed, label); })};
  }
};

std::string expandEllipsis(std::string term, int64_t axes) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  const auto isLetter = [](unsigned char code) { return code < 0x80 && std::isalpha(code) != 0; };
  require(std::ranges::all_of(term, isLetter), "cannot read {} in the equation", quote(term));
  for (char label = 1; dots != std::string::npos && label <= axes; ++label)
    term.insert(dots, 1, label);
  return term;
}

/// Takes the diagonal of each repeated label.
Labelled withDistinctLabels(Labelled x) {
  for (const char label : std::string(x.labels)) {
    const size_t first = x.labels.find(label);
    const size_t last = x.labels.rfind(label);
    if (first == last) continue;
    const Value square =
        x.value.moveAxis(static_cast<int64_t>(last), -1).moveAxis(static_cast<int64_t>(first), -1);
    const int64_t extent = square.extent(-1);
    require(square.extent(-2) == extent, "the axes of one label differ in extent");
    Shape flat(square.shape().begin(), square.shape().end() - 1);
    flat.back() *= extent;
    x.value = square.reshape(flat).slice(-1, 0, extent, extent + 1);
    x.labels.erase(last, 1).erase(first, 1).push_back(label);
  }
  return x;
}

Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  const auto inB = [&](char label) { return contains(b.labels, label); };
  const std::string batch =
      a.where([&](char label) { return inB(label) && contains(needed, label); });
  const std::string depth =
      a.where([&](char label) { return inB(label) && !contains(needed, label); });
  const std::string rows = a.where([&](char label) { return !inB(label); });
  const std::string columns = b.where([&](char label) { return !contains(a.labels, label); });
  const Dims depths = broadcastShapes(a.extentsOf(depth), b.extentsOf(depth));
  const auto full = [&](Labelled x) {
    Dims shape = x.value.dims();
    for (int i = 0; i < count(depth); ++i) shape[x.labels.find(depth[i])] = depths[i];
    x.value = x.value.broadcast(shape);
    return x;
  };
  const Value product =
      matmul(full(a).asMatrices(batch, rows, depth), full(b).asMatrices(batch, depth, columns));
  Dims shape = product.dims();
  shape.resize(shape.size() - 2);
  for (const Dims& more : {a.extentsOf(rows), b.extentsOf(columns)})
    shape.insert(shape.end(), more.begin(), more.end());
  return {product.reshape(shape), batch + rows + columns};
}

Value convertEinsum(OnnxNode& node) {
  auto equation = node.required<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Labelled> operands;
  std::string all;
  int64_t ellipsis = 0;
  for (std::string rest = equation.substr(0, arrow) + ","; !rest.empty();
       rest.erase(0, rest.find(',') + 1)) {
    const std::string term = rest.substr(0, rest.find(','));
    const Value value = node[count(operands)];
    const std::string labels = expandEllipsis(term, value.rank() - count(term) + 3);
    require(count(labels) == value.rank(), "{} does not fit {}", quote(term), print(value.dims()));
    if (contains(term, '.')) ellipsis = std::max<int64_t>(ellipsis, value.rank() - count(term) + 3);
    operands.push_back(withDistinctLabels({value, labels}));
    all += labels;
  }
  require(operands.size() == node.inputs.size(), "the equation has {} operands", operands.size());
  std::string output =
      expandEllipsis(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), ellipsis);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  const auto neededFrom = [&](size_t first) {
    std::string needed = output;
    for (const Labelled& later : std::span(operands).subspan(first)) needed += later.labels;
    return needed;
  };
  Labelled result = operands[0].keeping(neededFrom(1));
  for (size_t i = 1; i < operands.size(); ++i)
    result =
        contract(result, operands[i].keeping(neededFrom(i + 1) + result.labels), neededFrom(i + 1));
  require(std::ranges::is_permutation(output, result.labels),
          "the result's labels do not fit the operands'");
  return result.inOrder(output);
}

}  // namespace

OnnxConverters onnxProductConverters() {
  return {
      {"Einsum", convertEinsum},
      {"Gemm", convertGemm},
      {"MatMul", [](OnnxNode& node) { return withVectors(node[0], node[1], matmul); }},
      {"MatMulInteger", convertMatMulInteger},
  };
}

}  // namespace hone
