#include "tuner/accuracy/samples.h"

#include "compiler/graph/interface.h"
#include "compiler/package/npz.h"
#include "compiler/package/sample_files.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

std::vector<Sample> readSamples(const std::string& path, const IrModule& model) {
  const Interface interface = interfaceOf(model);
  const std::vector<NodeId> inputs = model.graph.inputs();
  std::map<std::string, TensorType> types;
  for (const auto& [name, type] : interface.inputs) types[name] = type;
  std::vector<Sample> samples;
  for (const std::string& file : sampleFiles(path)) {
    const std::map<std::string, Tensor> arrays = readNpz(file, types);
    Sample& sample = samples.emplace_back(Sample{std::vector<Tensor>(inputs.size())});
    std::vector<Shape> shapes;
    for (const int position : interface.inputPositions) {
      const std::string& name = model.graph[inputs[position]].name;
      require(arrays.contains(name), "{}: it lacks the input {}; save every input under its name",
              file, quote(name));
      sample.inputs[position] = arrays.at(name);
      shapes.push_back(arrays.at(name).type().shape);
    }
    sample.point = withContext(
        file, [&] { return pointOf(model.ranges.dimensions, interface.inputs, shapes); });
    for (const State& state : model.states) {
      sample.inputs[state.input] =
          state.initial.defined() ? state.initial
                                  : Tensor(model.graph[inputs[state.input]].type.at(sample.point));
    }
  }
  return samples;
}

std::string hashOf(const std::vector<Sample>& samples) {
  std::string hashes;
  for (const Sample& sample : samples) {
    for (const Tensor& input : sample.inputs) hashes += stableHash(input.bytes());
    if (!sample.point.empty()) hashes += print(sample.point);
  }
  return stableHash(hashes);
}

}  // namespace hone
