#include <nanobind/ndarray.h>

#include <bit>

#include "compiler/support/text.h"
#include "tuner/api/engine_state.h"
#include "tuner/python/bindings.h"

using namespace nb::literals;

namespace hone::v1 {
namespace {

nb::list rowsOfPorts(const std::vector<Port>& ports) {
  nb::list rows;
  for (const Port& port : ports) {
    nb::list names;
    for (const std::string& name : port.axisNames) names.append(decoded(name));
    rows.append(nb::make_tuple(decoded(port.name), port.dtype, port.shape, names));
  }
  return rows;
}

nb::tuple rowOfMetadata(const Engine& engine) {
  const ModelMetadata own = engine.metadata();
  const nb::dict properties;
  for (const auto& [key, value] : own.properties) properties[decoded(key)] = decoded(value);
  return nb::make_tuple(decoded(own.producer), decoded(own.graphName), decoded(own.domain),
                        decoded(own.description), decoded(own.graphDescription), own.version,
                        properties);
}

nb::object asNumpy(const Array& array) {
  using Code = nb::dlpack::dtype_code;
  const Code code = array.dtype == "bool"              ? Code::Bool
                    : array.dtype.starts_with("float") ? Code::Float
                    : array.dtype.starts_with("uint")  ? Code::UInt
                                                       : Code::Int;
  const nb::dlpack::dtype dtype{static_cast<uint8_t>(code),
                                static_cast<uint8_t>(8 * findDType(array.dtype)->bytes), 1};
  const nb::capsule owner(new std::shared_ptr(array.data), [](void* data) noexcept {
    delete static_cast<std::shared_ptr<void>*>(data);
  });
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  return nb::cast(
      nb::ndarray<nb::numpy>(array.data.get(), shape.size(), shape.data(), owner, nullptr, dtype));
}

nb::dict runEngine(const Engine& engine,
                   const std::vector<nb::ndarray<nb::ro, nb::c_contig>>& inputs) {
  Shapes shapes;
  std::vector<const void*> buffers;
  for (const auto& input : inputs) {
    shapes.emplace_back(input.shape_ptr(), input.shape_ptr() + input.ndim());
    buffers.push_back(input.data());
  }
  const std::vector<Array> outputs = [&] {
    const nb::gil_scoped_release unlock;
    return engine.run(shapes, buffers, pythonHooks());
  }();
  nb::dict arrays;
  for (const Array& output : outputs) arrays[decoded(output.name)] = asNumpy(output);
  return arrays;
}

Engine openUnstarted(const nb::bytes& path, const std::optional<Content>& content, int threads,
                     const nb::bytes& database, std::optional<double> maxError,
                     std::optional<double> maxDivergence, const RangePairs& dims, bool checksDims,
                     const Definitions& definitions) {
  const EngineOptions options{"llvm",   threads,       pathFrom(database),
                              maxError, maxDivergence, rangesFrom(dims)};
  const std::string name = pathFrom(path);
  const OpenFiles given = filesFrom(content);
  CustomOperators custom = operatorsFrom(definitions);
  const nb::gil_scoped_release unlock;
  return unstartedEngine(name, given, options, std::move(custom), checksDims);
}

/// Of the memory at pairs of an address and a size.
std::string hashMemory(const std::vector<std::pair<uintptr_t, size_t>>& spans) {
  std::string hashes;
  for (const auto& [address, size] : spans)
    hashes += stableHash({std::bit_cast<const char*>(address), size});
  return stableHash(hashes);
}

nb::bytes encoded(const std::string& path) { return nb::bytes(path.data(), path.size()); }

}  // namespace

void bindEngines(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def(
          "start", [](const Engine& self) { startEngine(self, pythonHooks()); }, Unlocked())
      .def("inputs", [](const Engine& self) { return rowsOfPorts(self.inputs()); })
      .def("outputs", [](const Engine& self) { return rowsOfPorts(self.outputs()); })
      .def("metadata", &rowOfMetadata)
      .def("run", &runEngine)
      .def(
          "wait", [](const Engine& self) { self.wait(pythonHooks()); }, Unlocked())
      .def("is_package", [](const Engine& self) { return self.state->isPackage(); })
      .def("database", [](const Engine& self) { return encoded(self.database().path()); })
      .def("graph_hash",
           [](const Engine& self) { return self.state->builds().files().graphHash(); })
      .def("graph_bytes",
           [](const Engine& self) {
             std::string bytes;
             self.state->builds().files().whileUnchanged(
                 [&](const OpenFiles& files) { bytes = files.at("")->read(0, SIZE_MAX); });
             return encoded(bytes);
           })
      .def(
          "tasks_for",
          [](const Engine& self, const std::vector<Shapes>& runs) {
            return self.tasksFor(runs, pythonHooks());
          },
          Unlocked())
      .def(
          "apply_records", [](const Engine& self) { self.applyRecords(pythonHooks()); }, Unlocked())
      .def("save", [](const Engine& self, const nb::bytes& given) {
        const std::string path = pathFrom(given);
        const nb::gil_scoped_release unlock;
        self.save(path, pythonHooks());
      });
  module.def("open_engine", &openUnstarted, "path"_a, "content"_a.none(), "threads"_a, "database"_a,
             "max_error"_a.none(), "max_divergence"_a.none(), "dims"_a, "checks_dims"_a,
             "definitions"_a);
  module.def("hash_memory", &hashMemory);
  module.def("cache_root", [] { return encoded(Cache::ofUser().root); });
  module.def("records_folder", [] { return encoded(folderOfRecords()); });
}

}  // namespace hone::v1
