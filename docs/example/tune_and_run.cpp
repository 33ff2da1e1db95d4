// Tunes a model of float tensors, compiles it, and runs it on inputs of ones.
#include <hone/hone.h>

#include <cstdio>
#include <numeric>
#include <stdexcept>

namespace {

std::vector<float> filled(const hone::TensorInfo& tensor, float value) {
  if (tensor.dtype != "float32") throw std::runtime_error(tensor.name + " is not float32");
  const int64_t size =
      std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
  return std::vector<float>(size, value);
}

void tuneAndRun(const std::string& path, int trials) {
  const hone::Model model = hone::load(path);
  const hone::BuildOptions build{.target = "llvm"};
  const hone::Database database("tuning.db");
  const auto show = [](const hone::Progress& now) {
    std::printf("%.1f s: %.3f ms\n", now.seconds, 1e3 * now.modelSeconds);
  };
  hone::tuneTasks(hone::extractTasks(model, build), database,
                  {.trials = trials, .onProgress = show});

  const hone::Module module =
      hone::compile(model, build, {.databases = {database}, .requireTuned = true});
  module.save("module.tar");

  std::vector<std::vector<float>> buffers;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const hone::TensorInfo& input : module.inputs())
    inputs.push_back(buffers.emplace_back(filled(input, 1)).data());
  for (const hone::TensorInfo& output : module.outputs())
    outputs.push_back(buffers.emplace_back(filled(output, 0)).data());
  module.run(inputs, outputs);
  for (const float value : buffers.back()) std::printf("%g ", value);
  std::puts("");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: tune_and_run MODEL TRIALS");
  tuneAndRun(argv[1], std::stoi(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
