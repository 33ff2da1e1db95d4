// hone._native: hone.h, nearly word for word. The package's Python modules give it its public
// shape.
#include <nanobind/ndarray.h>

#include "compiler/frontend/ir_text.h"
#include "compiler/package/sample_files.h"
#include "compiler/support/files.h"
#include "compiler/support/process.h"
#include "compiler/support/text.h"
#include "compiler/support/wall_clock.h"
#include "tuner/api/module_state.h"
#include "tuner/fleet/fleet_node.h"
#include "tuner/python/bindings.h"
#include "tuner/session/outputs.h"

using namespace nb::literals;

namespace hone::v1 {
namespace {

/// Calls the methods of a RayFleet.
class PythonFleet : public Fleet {
 public:
  explicit PythonFleet(nb::handle fleet) : fleet_(fleet) {}

  void send(int node, const std::string& message) override {
    const nb::gil_scoped_acquire lock;
    fleet_.attr("send")(node, message);
  }

  std::optional<FleetEvent> receive(double seconds) override {
    const nb::gil_scoped_acquire lock;
    const nb::object event = fleet_.attr("receive")(seconds);
    if (event.is_none()) return std::nullopt;
    auto [kind, node, text] = nb::cast<std::tuple<int, int, std::string>>(event);
    return FleetEvent{static_cast<FleetEvent::Kind>(kind), node, std::move(text)};
  }

  void dismiss(int node) override {
    const nb::gil_scoped_acquire lock;
    fleet_.attr("dismiss")(node);
  }

 private:
  nb::handle fleet_;
};

std::vector<nb::bytes> asBytes(const std::vector<std::string>& paths) {
  std::vector<nb::bytes> encoded;
  encoded.reserve(paths.size());
  for (const std::string& path : paths) encoded.emplace_back(path.data(), path.size());
  return encoded;
}

void bindModelFiles(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("text", [](const Model& self) { return decoded(print(self.state->source.module)); })
      .def("save", [](const Model& self, const nb::bytes& given) {
        const std::string path = pathFrom(given);
        requireSeparateOutput(path, self.state->files);
        requireNoDatabase(path);
        writeText(path, print(self.state->source.module));
      });
  module.def("parse", [](const std::string& text, const std::string& name) {
    return Model(std::make_shared<const Model::State>(Model::State{{name, parseIr(text)}}));
  });
}

void bindModels(nb::module_& module) {
  module.def("load", [](const nb::bytes& path, const std::optional<Content>& content,
                        const std::map<std::string, Shape>& shapes, const RangePairs& dims,
                        const std::vector<std::string>& state, bool keepVariables,
                        int64_t maxExtent, const std::map<std::string, std::string>& inputValues,
                        const std::vector<std::string>& outputNames, const std::string& signature,
                        const Definitions& definitions) {
    const LoadOptions options{shapes,    rangesFrom(dims), state,       keepVariables,
                              maxExtent, inputValues,      outputNames, signature};
    const std::string text = pathFrom(path);
    const OpenFiles given = filesFrom(content);
    const CustomOperators custom = operatorsFrom(definitions);
    const nb::gil_scoped_release unlock;
    return loadCustom(text, given, options, custom, pythonHooks());
  });
  module.def("set_host_python", [](const nb::bytes& path) { setHostPython(pathFrom(path)); });
  nb::class_<BuildOptions>(module, "BuildOptions")
      .def(nb::init<std::string, std::string, std::string, int, std::map<std::string, std::string>,
                    std::vector<std::string>, std::string, bool>());
  nb::class_<Task>(module, "Task")
      .def_prop_ro("name", &Task::name)
      .def_prop_ro("workload_key", &Task::workloadKey)
      .def_prop_ro("target", &Task::target)
      .def_prop_ro("weight", &Task::weight)
      .def_prop_ro("flops", &Task::flops)
      .def_prop_ro("has_ranges",
                   [](const Task& task) {
                     return !task.state->session->model().module.ranges.dimensions.empty();
                   })
      .def_prop_ro("cores", [](const Task& task) { return task.state->session->target().cores; });
  module.def(
      "extract_tasks",
      [](const Model& source, const BuildOptions& options) {
        return extractTasks(source, options, pythonHooks());
      },
      Unlocked());
}

void bindTuning(nb::module_& module) {
  using Callback = std::function<void(double, int64_t, std::string, double, double)>;
  nb::class_<Database>(module, "Database")
      .def("__init__",
           [](Database* self, const nb::bytes& path) { new (self) Database(pathFrom(path)); })
      .def("record_count", &Database::recordCount, Unlocked())
      .def("merge", &Database::merge, Unlocked());
  module.def("sample_streams", [](const nb::bytes& path) {
    std::vector<std::vector<nb::bytes>> streams;
    std::ranges::transform(sampleStreams(pathFrom(path)), std::back_inserter(streams), asBytes);
    return streams;
  });
  module.def("parse_duration", [](const std::string& text) { return *parseDuration(text); });
  module.def(
      "tune_tasks",
      [](const std::vector<Task>& tasks, const Database& database, double seconds, int64_t trials,
         uint64_t seed, bool again, const std::string& runner, const Callback& callback,
         std::optional<double> maxError, std::optional<double> maxDivergence,
         const nb::bytes& sampleInputs, nb::handle fleet, bool usesBudget,
         const Extensions& extensions) {
        const auto onProgress = [&](const Progress& now) {
          callback(now.seconds, now.trials, now.task, now.modelSeconds, now.untunedSeconds);
        };
        PythonFleet adapter(fleet);
        Fleet* chosen = fleet.is_none() ? nullptr : &adapter;
        const TuneOptions options{seconds,      trials,   seed,
                                  again,        runner,   onProgress,
                                  usesBudget,   maxError, pathFrom(sampleInputs),
                                  maxDivergence};
        const nb::gil_scoped_release unlock;
        tuneCustom(tasks, database, options, extensions, chosen, pythonHooks());
      },
      "tasks"_a, "database"_a, "seconds"_a, "trials"_a, "seed"_a, "again"_a, "runner"_a,
      "callback"_a, "max_error"_a.none(), "max_divergence"_a.none(), "sample_inputs"_a,
      "fleet"_a.none(), "use_budget"_a, "extensions"_a);
  nb::class_<FleetNode>(module, "FleetNode")
      .def(nb::init())
      .def("handle", &FleetNode::handle, Unlocked());
}

std::vector<std::tuple<nb::str, std::string, Shape>> rowsOf(
    const std::vector<TensorInfo>& tensors) {
  std::vector<std::tuple<nb::str, std::string, Shape>> rows;
  rows.reserve(tensors.size());
  for (const auto& [name, dtype, shape] : tensors) rows.emplace_back(decoded(name), dtype, shape);
  return rows;
}

void bindModules(nb::module_& module) {
  using Input = nb::ndarray<nb::numpy, nb::ro, nb::c_contig>;
  using Output = nb::ndarray<nb::numpy, nb::c_contig>;
  nb::class_<Generation>(module, "Generation").def("next", &Generation::next, Unlocked());
  nb::class_<Module>(module, "Module")
      .def(
          "generate",
          [](const Module& self, const Shape& tokens, std::optional<int64_t> maxTokens,
             std::optional<double> temperature, int64_t topK, double topP,
             std::optional<uint64_t> seed, const Shape& stopTokens) {
            return self.generate(tokens, {maxTokens, temperature, topK, topP, seed, stopTokens});
          },
          "tokens"_a, "max_tokens"_a.none(), "temperature"_a.none(), "top_k"_a, "top_p"_a,
          "seed"_a.none(), "stop_tokens"_a)
      .def("inputs", [](const Module& self) { return rowsOf(self.inputs()); })
      .def("outputs", [](const Module& self) { return rowsOf(self.outputs()); })
      .def("run",
           [](const Module& self, const std::vector<Input>& inputs,
              const std::vector<Output>& outputs, const Shapes& shapes) {
             std::vector<const void*> from(inputs.size());
             std::vector<void*> to(outputs.size());
             std::ranges::transform(inputs, from.begin(), &Input::data);
             std::ranges::transform(outputs, to.begin(), &Output::data);
             const nb::gil_scoped_release unlock;
             return self.runShaped(shapes, from, to);
           })
      .def("output_shapes", &Module::outputShapes, nb::call_guard<nb::gil_scoped_release>())
      .def("reset", &Module::reset, nb::call_guard<nb::gil_scoped_release>())
      .def("truncate", &Module::truncate, nb::call_guard<nb::gil_scoped_release>())
      .def("keeps_tensors",
           [](const Module& self) { return self.state->shared.manifest().keepsTensors(); })
      .def("variant", &Module::variant, nb::call_guard<nb::gil_scoped_release>())
      .def("save", [](const Module& self, const nb::bytes& path) {
        const std::string text = pathFrom(path);
        const nb::gil_scoped_release unlock;
        self.save(text);
      });
  module.def(
      "compile",
      [](const Model& source, const BuildOptions& build, const std::vector<Database>& databases,
         bool requireTuned, const std::string& name, std::optional<double> maxError,
         std::optional<double> maxDivergence, const std::map<std::string, std::string>& traces) {
        return compileCustom(source, build,
                             {databases, requireTuned, name, maxError, maxDivergence}, traces,
                             pythonHooks());
      },
      "model"_a, "build"_a, "databases"_a, "require_tuned"_a, "name"_a, "max_error"_a.none(),
      "max_divergence"_a.none(), "traces"_a, Unlocked());
  module.def("load_module", [](const nb::bytes& path) {
    const std::string text = pathFrom(path);
    const nb::gil_scoped_release unlock;
    return loadModule(text);
  });
}

}  // namespace
}  // namespace hone::v1

NB_MODULE(_native, module) {
  // Objects that a script still holds at its exit are no leak.
  nb::set_leak_warnings(false);
  module.def("version", &hone::v1::version);
  hone::v1::bindErrors(module);
  hone::v1::bindModelFiles(module);
  hone::v1::bindModels(module);
  hone::v1::bindSchedules(module);
  hone::v1::bindTuning(module);
  hone::v1::bindModules(module);
  hone::v1::bindEngines(module);
}
