#include "tuner/cli/reference_runtime.h"

#include <filesystem>

#include "compiler/package/npz.h"
#include "compiler/support/files.h"
#include "compiler/support/json.h"
#include "compiler/support/process.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone::cli {
namespace {

constexpr const char* kReferenceScript =
#include "reference_runtime.inc"
    ;

}  // namespace

std::optional<ReferenceRun> runInItsRuntime(const ReferenceRequest& request) {
  const TempFolder folder;
  Json asked{{"tflite", request.isTflite},
             {"threads", request.threads},
             {"inputs", Json::array()},
             {"outputs", request.outputs}};
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (const auto& [name, value] : request.inputs) {
    asked["inputs"].push_back(name);
    arrays.emplace_back(fmt::format("arr_{}", arrays.size()), value);
  }
  writeFile(folder / "request.json", asked.dump(-1, ' ', false, Json::error_handler_t::replace));
  writeNpz(folder / "inputs.npz", arrays);
  // The script says when it has found its runtime, so a failure before that means there is none.
  const Result<bool> ran = attempt([&] {
    runProgram({pythonProgram(), "-c", kReferenceScript, std::filesystem::absolute(request.model)},
               folder.path());
    return true;
  });
  if (!std::filesystem::exists(folder / "engine")) return std::nullopt;
  ReferenceRun run{readFile(folder / "engine")};
  if (!ran) fail("{} cannot run it: {}", run.engine, printable(split(ran.reason(), "\n").back()));
  const Json answer = parseJson(readFile(folder / "answer.json"));
  run.seconds = answer.at("seconds");
  std::map<std::string, TensorType> types;
  for (const Json& shape : answer.at("shapes"))
    types[fmt::format("arr_{}", types.size())] = {DType::Float64, shape.get<Shape>()};
  const std::map<std::string, Tensor> outputs = readNpz(folder / "outputs.npz", types);
  for (int i = 0; i < count(outputs); ++i)
    run.outputs.push_back(outputs.at(fmt::format("arr_{}", i)));
  return run;
}

}  // namespace hone::cli
