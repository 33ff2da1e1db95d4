// Branches and loops, which are decided and unrolled at compile time.

#include "compiler/frontend/compose/shapes.h"
#include "compiler/frontend/onnx/node.h"

namespace hone {
namespace {

bool isTrue(const Value& condition) { return condition.reshape({}).tensor().real(0) != 0; }

/// For a branch that runs whether or not it is taken.
Values convertBranch(const Subgraph& branch, const Value& isTaken) {
  Value& isLive = isTaken.builder().isLive;
  const Value outer = std::exchange(isLive, isLive ? minimum(isLive, isTaken) : isTaken);
  const Values results = branch({});
  isLive = outer;
  return results;
}

/// A condition that does not fold selects between the results of both branches.
Values convertIf(OnnxNode& node) {
  const auto then = node.required<Subgraph>("then_branch");
  const auto otherwise = node.required<Subgraph>("else_branch");
  if (node[0].isKnown()) return isTrue(node[0]) ? then({}) : otherwise({});
  return withContext("the condition depends on the model's inputs, so both branches must compile",
                     [&] {
                       const Value condition = node[0].reshape({});
                       Values results = convertBranch(then, condition);
                       const Values others = convertBranch(otherwise, equal(condition, 0.0));
                       require(std::ranges::equal(results, others, {}, &Value::dims, &Value::dims),
                               "their shapes differ; export the model with one branch");
                       for (int i = 0; i < count(results); ++i)
                         results[i] = select(condition, results[i], others[i]);
                       return results;
                     });
}

/// The state of a loop, and what its iterations have put out.
struct Iterations {
  void add(const Values& results) {
    require(results.size() == state.size() + outputs.size(), "the body has {} results, not {}",
            results.size(), state.size() + outputs.size());
    std::copy_n(results.begin(), state.size(), state.begin());
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(results[state.size() + i]);
  }

  Values state;
  std::vector<Values> outputs;
};

Iterations startLoop(const OnnxNode& node, int64_t firstState, int64_t end) {
  require(firstState <= end && end <= count(node.inputs) && end - firstState <= node.outputCount,
          "inputs and outputs do not match");
  Iterations loop{{}, std::vector<Values>(node.outputCount - (end - firstState))};
  for (int64_t position = firstState; position < end; ++position)
    loop.state.push_back(node[static_cast<int>(position)]);
  return loop;
}

Values convertLoop(OnnxNode& node) {
  const auto body = node.required<Subgraph>("body");
  const int64_t limit = node.has(0) ? node.constantInteger(0) : INT64_MAX;
  Iterations loop = startLoop(node, 2, count(node.inputs));
  Value going = node.has(1) ? node[1] : node.builder.scalar(DType::Bool, 1);
  for (int64_t trip = 0; trip < limit; ++trip) {
    if (node.has(1)) {
      require(going.isKnown(),
              "the number of trips depends on the model's inputs; export it with a fixed one");
      if (!isTrue(going)) break;
    }
    Values inputs{node.builder.integers({trip}).reshape({}), going};
    inputs.insert(inputs.end(), loop.state.begin(), loop.state.end());
    const Values results = body(inputs);
    require(!results.empty(), "the body has no condition");
    going = results[0];
    loop.add({results.begin() + 1, results.end()});
  }
  for (const Values& output : loop.outputs) loop.state.push_back(stack(output, 0));
  return loop.state;
}

Values convertScan(OnnxNode& node) {
  require(node.opset >= 9, "the batched form of opset 8 is not supported; raise the opset");
  const auto body = node.required<Subgraph>("body");
  const auto sequences = node.required<int64_t>("num_scan_inputs");
  require(sequences > 0, "there is no input to scan");
  Iterations loop = startLoop(node, 0, count(node.inputs) - sequences);
  const auto list = [&](const std::string& name, size_t length) {
    Shape values = node.attribute<Shape>(name).value_or(Shape(length, 0));
    require(values.size() == length, "{} needs {} values", name, length);
    return values;
  };
  const Shape axes = list("scan_input_axes", sequences);
  const Shape backwards = list("scan_input_directions", sequences);
  const int first = count(loop.state);
  const int64_t steps = node[first].extent(axes[0]);
  for (int i = 0; i < sequences; ++i)
    require(node[first + i].extent(axes[i]) == steps, "the sequences differ in length");
  for (int64_t step = 0; step < steps; ++step) {
    Values inputs = loop.state;
    for (int i = 0; i < sequences; ++i)
      inputs.push_back(node[first + i]
                           .slice(axes[i], backwards[i] != 0 ? steps - 1 - step : step, 1)
                           .squeeze(axes[i]));
    loop.add(body(inputs));
  }
  const Shape outputAxes = list("scan_output_axes", loop.outputs.size());
  const Shape prepends = list("scan_output_directions", loop.outputs.size());
  for (int i = 0; i < count(loop.outputs); ++i) {
    if (prepends[i] != 0) std::ranges::reverse(loop.outputs[i]);
    loop.state.push_back(stack(loop.outputs[i], outputAxes[i]));
  }
  return loop.state;
}

}  // namespace

OnnxConverters onnxControlConverters() {
  return {{"If", convertIf}, {"Loop", convertLoop}, {"Scan", convertScan}};
}

}  // namespace hone
