#include <cmath>

#include "compiler/frontend/model.h"
#include "compiler/ops/op.h"
#include "compiler/support/relative_error.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"
#include "tuner/cli/reference_runtime.h"
#include "tuner/cli/run_inputs.h"

namespace hone::cli {
namespace {

using Feed = std::vector<std::pair<std::string, Tensor>>;

/// The model takes as inputs what the package keeps as its state: zeros of the least shape.
void addFirstState(Feed& feed, const Manifest& manifest, const ModelSummary& model) {
  std::map<std::string, int64_t> extents;
  for (const Dimension& dimension : manifest.dimensions)
    extents[dimension.name] = dimension.symbol.range.lowest;
  for (const auto& [name, value] : feed) {
    const ModelSummary::Port* port = portNamed(model.inputs, name);
    if (port == nullptr || !port->axes || count(*port->axes) != value.type().rank()) continue;
    for (int axis = 0; axis < value.type().rank(); ++axis)
      extents[(*port->axes)[axis].name] = value.type().shape[axis];
  }
  for (const ModelSummary::Port& port : model.inputs) {
    const DTypeInfo* type = findDType(port.dtype);
    if (!contains(manifest.states, port.name) || !port.axes || type == nullptr) continue;
    Shape shape;
    for (const auto& [extent, name] : *port.axes) {
      const auto known = extents.find(name.empty() ? nameOfAxis(port.name, count(shape)) : name);
      shape.push_back(extent >= 0 ? extent : known != extents.end() ? known->second : 1);
    }
    feed.emplace_back(port.name, Tensor({type->dtype, shape}));
  }
}

ReferenceRun runInterpreter(const VerifyFlags& flags, const Manifest& manifest, const Feed& feed,
                            const std::vector<std::string>& outputs, bool isCut) {
  ImportOptions options = importOptionsOf(flags.model);
  for (const auto& [name, value] : feed) options.shapes[name] = value.type().shape;
  if (isCut) options.outputNames = outputs;
  for (const auto& [name, symbol, isDataDependent] : manifest.dimensions) {
    if (isDataDependent)
      options.maxExtent = std::max(options.maxExtent.value_or(1), symbol.range.highest);
  }
  const Model model = hone::loadModel(flags.model.path, options);
  std::vector<Tensor> inputs;
  for (const NodeId id : model.graph.inputs()) {
    const Node& input = model.graph[id];
    const auto state = std::ranges::find(model.states, count(inputs), &State::input);
    const auto given = std::ranges::find(feed, input.name, &Feed::value_type::first);
    if (state != model.states.end()) {
      inputs.push_back(state->initial.defined() ? state->initial : Tensor(input.type));
      continue;
    }
    require(given != feed.end() && given->second.type() == input.type,
            "{}: it takes {} as {}, and the package does not; name the model that it was compiled "
            "from, with the same --input-value and --signature",
            flags.model.path, quote(input.name), print(input.type));
    inputs.push_back(given->second);
  }
  const Clock::time_point start = Clock::now();
  const std::vector<Tensor> all = interpret(model.graph, inputs);
  ReferenceRun run{"hone's interpreter", {}, secondsSince(start)};
  // A name may come twice, so each is taken once.
  std::vector<Output> ports = model.graph.outputs();
  for (const std::string& name : outputs) {
    const auto port = std::ranges::find(ports, name, &Output::name);
    require(port != ports.end(), "{}: it has no output {}; name the model of the package",
            flags.model.path, quote(name));
    run.outputs.push_back(all[port - ports.begin()]);
    port->name = "\n";
  }
  return run;
}

ReferenceRun referenceFor(const VerifyFlags& flags, const Manifest& manifest,
                          const std::vector<Tensor>& inputs) {
  const std::string& path = flags.model.path;
  const std::unique_ptr<ModelFile> file = openModel(path);
  const ModelSummary model = withContext(path, [&] { return file->summary(); });
  ReferenceRequest request{path, model.format.starts_with("TFLite")};
  for (int i = 0; i < count(inputs); ++i)
    request.inputs.emplace_back(manifest.inputs[i].name, inputs[i]);
  addFirstState(request.inputs, manifest, model);
  bool isCut = request.inputs.size() + flags.model.inputValues.size() < model.inputs.size();
  for (const NamedType& output : manifest.outputs) {
    request.outputs.push_back(output.name);
    // A sequence has an output for each of its tensors.
    const std::string stem = output.name.substr(0, output.name.rfind('.'));
    isCut = isCut || (portNamed(model.outputs, output.name) == nullptr &&
                      portNamed(model.outputs, stem) == nullptr);
  }
  const bool isWhole = !isCut && flags.model.inputValues.empty() && flags.model.signature.empty();
  if (isWhole && !flags.usesInterpreter && (request.isTflite || model.format.starts_with("ONNX"))) {
    request.threads = parseTarget(manifest.target).cores;
    Result<std::optional<ReferenceRun>> run = attempt([&] { return runInItsRuntime(request); });
    if (run && *run) return std::move(run->value());
    if (!run) warn(fmt::format("{}: {}", path, run.reason()));
    if (run)
      note(fmt::format("{} has no {}, so the reference is the interpreter, which is slow",
                       pythonProgram(), request.isTflite ? "ai-edge-litert" : "onnxruntime"));
  }
  return runInterpreter(flags, manifest, request.inputs, request.outputs, isCut);
}

/// The reference's logits for the last position alone, if those are all that the package gives.
Tensor lastLogitsOf(const Tensor& wanted, const Shape& given) {
  Shape last = wanted.type().shape;
  if (count(last) < 3 || wanted.type().elements() == 0) return wanted;
  const int64_t positions = std::exchange(last.end()[-2], 1);
  if (last != given) return wanted;
  const int64_t row = last.back() * info(wanted.type().dtype).bytes;
  std::string bytes;
  for (int64_t end = positions * row; end <= wanted.type().bytes(); end += positions * row)
    bytes += wanted.bytes().substr(end - row, row);
  return {{wanted.type().dtype, last}, bytes};
}

struct Deviation {
  double relative = 0;  ///< The L2 distance, over the reference's L2 norm.
  double largest = 0;
};

/// A NaN or an infinity is right only where the reference has the same.
Deviation deviationOf(const Tensor& got, const Tensor& wanted) {
  if (got.type().shape != wanted.type().shape) return {HUGE_VAL, HUGE_VAL};
  double largest = 0;
  for (int64_t i = 0; i < got.type().elements(); ++i) {
    const double a = got.real(i);
    const double b = wanted.real(i);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    largest = std::max(largest, std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL);
  }
  return {relativeError(got, wanted), largest};
}

}  // namespace

void verify(const VerifyFlags& flags) {
  constexpr int kSamples = 10;
  const std::unique_ptr<DeployedModel> module = loadPackage(flags.package, flags.runner);
  const Manifest& manifest = module->manifest();
  module->clearSeed();
  const auto [inputs, outputs] =
      runOnInputs(*module, flags.package, flags.inputs, {"plausible", false});
  ReferenceRun reference = referenceFor(flags, manifest, inputs);
  if (!outputs.empty())
    reference.outputs[0] = lastLogitsOf(reference.outputs[0], outputs[0].type().shape);

  fmt::print("Reference: {}\n{:>10} {:>10}  output\n", reference.engine, "error", "largest");
  std::vector<std::string> failures;
  for (int i = 0; i < count(outputs); ++i) {
    const auto [relative, largest] = deviationOf(outputs[i], reference.outputs[i]);
    const Shape& wanted = reference.outputs[i].type().shape;
    const std::string name = quote(manifest.outputs[i].name);
    fmt::print("{:>10.2e} {:>10.2e}  {} {}{}\n", relative, largest, name, print(outputs[i].type()),
               outputs[i].type().shape == wanted ? "" : ", not " + print(wanted));
    if (!(relative <= flags.tolerance)) failures.push_back(name);
  }
  std::vector<double> times;
  for (const RunTime& time : module->time(kSamples, 1, false)) times.push_back(time.seconds);
  fmt::print("The package takes {:.4f} ms, and {} {:.4f} ms.\n", 1e3 * median(times),
             reference.engine, 1e3 * reference.seconds);
  require(failures.empty(),
          "{}: the error of {} exceeds the tolerance of {}; compile it again from this model, or "
          "give a larger --tolerance if it is quantized or has an error budget",
          flags.package, join(failures, ", "), flags.tolerance);
}

}  // namespace hone::cli
