// Branches and loops.

#include "compiler/frontend/compose/branches.h"
#include "compiler/frontend/compose/collections.h"
#include "compiler/frontend/compose/loops.h"
#include "compiler/frontend/onnx/node.h"
#include "compiler/support/result.h"

namespace hone {
namespace {

/// Passes the results of both branches on as tensors, and puts their sequences together again.
class ResultForms {
 public:
  Values flatten(const Values& results) {
    Values tensors;
    Values forms;
    for (const Value& result : results) {
      forms.push_back(isCollection(result) ? result : Value());
      const Values parts = forms.back() ? partsOf(result) : Values{result};
      tensors.insert(tensors.end(), parts.begin(), parts.end());
    }
    const auto areAlike = [](const Value& a, const Value& b) {
      if (!a || !b) return !a && !b;
      return isSameForm(a, b) && partsOf(a).size() == partsOf(b).size();
    };
    differ_ = differ_ || (!forms_.empty() && !std::ranges::equal(forms, forms_, areAlike));
    forms_ = forms;
    hasCollections_ =
        hasCollections_ || tensors.size() != results.size() ||
        std::ranges::any_of(results, [](const Value& one) { return isCollection(one); });
    return tensors;
  }

  Values restore(const Values& tensors) const {
    require(!differ_ || !hasCollections_,
            "its branches give sequences or optionals that differ in length; decide it with "
            "--input-value");
    Values results;
    auto next = tensors.begin();
    for (const Value& form : forms_) {
      const auto end = next + (form ? count(partsOf(form)) : 1);
      results.push_back(form ? withParts(form, {next, end}) : *next);
      next = end;
    }
    return results;
  }

 private:
  Values forms_;  ///< None for a tensor.
  bool differ_ = false;
  bool hasCollections_ = false;
};

Values convertIf(OnnxNode& node) {
  const auto then = node.required<Subgraph>("then_branch");
  const auto otherwise = node.required<Subgraph>("else_branch");
  ResultForms forms;
  const Values tensors = branchOn(
      node[0], [&] { return forms.flatten(then({})); },
      [&] { return forms.flatten(otherwise({})); });
  return forms.restore(tensors);
}

Values stateOf(const OnnxNode& node, int64_t first, int64_t end) {
  require(first <= end && end <= count(node.inputs) && end - first <= node.outputCount,
          "inputs and outputs do not match");
  Values state;
  for (int64_t position = first; position < end; ++position)
    state.push_back(node[static_cast<int>(position)]);
  return state;
}

/// For a loop that only appends to its sequences, one tensor a trip. Those become its last stacks.
Values translateAppending(Builder& builder, Loop loop) {
  const Values initial = loop.state;
  Shape sequences;
  for (int i = 0; i < count(initial); ++i) {
    if (!isCollection(initial[i], Collection::Sequence)) continue;
    sequences.push_back(i);
    loop.state[i] = newGrowingSequence(builder);
  }
  loop.hasRows = true;
  loop.body = [&, body = loop.body](const Value& trip, const Values& state) {
    Values results = body(trip, state);
    for (const int64_t i : sequences) {
      require(
          i < count(results) && isSameForm(results[i], state[i]) && partsOf(results[i]).size() == 1,
          "a trip must append one tensor to each sequence");
      results.push_back(partsOf(results[i])[0]);
      results[i] = state[i];
    }
    return results;
  };
  Values results = translateLoop(builder, loop);
  for (auto i = sequences.rbegin(); i != sequences.rend(); ++i) {
    Values rows = partsOf(initial[*i]);
    for (Value& row : rows) row = row.unsqueeze(0);
    rows.push_back(results.back());
    results.pop_back();
    results[*i] = unstacked(concat(rows, 0));
  }
  return results;
}

/// The first of the state is the condition.
Values convertLoop(OnnxNode& node) {
  Builder& builder = node.builder;
  const auto body = node.required<Subgraph>("body");
  Loop loop{stateOf(node, 2, count(node.inputs)), node.optional(0)};
  loop.hasRows = node.outputCount > count(loop.state);
  const bool hasCondition = node.has(1);
  loop.state.insert(loop.state.begin(),
                    hasCondition ? truthOf(node[1]) : builder.scalar(DType::Bool, 1));
  if (hasCondition) loop.goesOn = [](const Values& state) { return state[0]; };
  loop.body = [&](const Value& trip, Values inputs) {
    inputs.insert(inputs.begin(), trip);
    Values results = body(inputs);
    require(count(results) == node.outputCount + 1, "the body has {} results, not {}",
            results.size(), node.outputCount + 1);
    results[0] = truthOf(results[0]);
    return results;
  };
  const auto isSequence = [](const Value& one) { return isCollection(one, Collection::Sequence); };
  const Builder::Mark start = builder.mark();
  Result<Values> results = Error("");
  if (std::ranges::any_of(loop.state, isSequence))
    results = attempt([&] { return translateAppending(builder, loop); });
  if (!results) {
    builder.abandon(start);
    results = translateLoop(builder, loop);
  }
  return {results->begin() + 1, results->end()};
}

Values convertScan(OnnxNode& node) {
  require(node.opset >= 9, ErrorKind::Unsupported,
          "the batched form of opset 8 is not supported; raise the opset");
  const auto body = node.required<Subgraph>("body");
  const auto sequences = node.required<int64_t>("num_scan_inputs");
  require(sequences > 0, "there is no input to scan");
  Loop loop{stateOf(node, 0, count(node.inputs) - sequences)};
  const auto list = [&](const std::string& name, int64_t length) {
    Shape values = node.attribute<Shape>(name).value_or(Shape(length, 0));
    require(count(values) == length, "{} needs {} values", name, length);
    return values;
  };
  const Shape axes = list("scan_input_axes", sequences);
  const Shape backwards = list("scan_input_directions", sequences);
  const int first = count(loop.state);
  const Dim steps = node[first].dim(axes[0]);
  for (int i = 0; i < sequences; ++i) {
    const Dim length = node[first + i].dim(axes[i]);
    require(length == steps || (length - steps).varies(), "the sequences differ in length");
    node.builder.requireEqual(length, steps);
  }
  loop.limit = node.builder.extent(steps);
  loop.hasRows = node.outputCount > first;
  loop.body = [&](const Value& trip, Values inputs) {
    for (int i = 0; i < sequences; ++i)
      inputs.push_back(
          rowAt(node[first + i], axes[i], backwards[i] != 0 ? loop.limit - 1 - trip : trip));
    const Values results = body(inputs);
    require(count(results) == node.outputCount, "the body has {} results, not {}", results.size(),
            node.outputCount);
    return results;
  };
  Values results = translateLoop(node.builder, loop);
  const Shape outputAxes = list("scan_output_axes", node.outputCount - first);
  const Shape prepends = list("scan_output_directions", node.outputCount - first);
  for (int i = 0; i < count(prepends); ++i) {
    Value& rows = results[first + i];
    rows = (prepends[i] != 0 ? rows.reversed(0) : rows).moveAxis(0, outputAxes[i]);
  }
  return results;
}

}  // namespace

OnnxConverters onnxControlConverters() {
  return {{"If", convertIf}, {"Loop", convertLoop}, {"Scan", convertScan}};
}

}  // namespace hone
