#include "tuner/cli/run_inputs.h"

#include "compiler/package/npz.h"
#include "compiler/package/package.h"
#include "compiler/support/random.h"
#include "compiler/support/text.h"
#include "tuner/cli/commands.h"

namespace hone::cli {
namespace {

bool mayIndex(const TensorType& type) { return !isFloat(type.dtype) && info(type.dtype).bytes > 1; }

Tensor filled(const TensorType& type, const std::string& mode, Random& random) {
  if (mode == "plausible" && mayIndex(type))
    return Tensor::ofIntegers(type, Tensor::random(type.as(DType::Bool), random).integers());
  if (mode != "zeros" && mode != "ones") return Tensor::random(type, random);
  if (mode == "zeros") return Tensor(type);
  return isFloat(type.dtype) ? Tensor::ofReals(type, std::vector(type.elements(), 1.0))
                             : Tensor::ofIntegers(type, Shape(type.elements(), 1));
}

/// With the caches empty, as they are in a first run.
Point openExtents(const Manifest& manifest, bool isLongest) {
  Point point;
  for (const auto& [name, symbol, isDataDependent] : manifest.dimensions) {
    const auto hasIt = [&](const NamedType& input) {
      return contains(input.type.varying, Dim(symbol));
    };
    const int64_t extent = isLongest ? symbol.range.highest : symbol.range.middle();
    point.push_back(std::ranges::any_of(manifest.inputs, hasIt) ? extent : symbol.range.lowest);
  }
  return point;
}

std::map<std::string, Tensor> givenInputs(const Manifest& manifest, const std::string& path,
                                          const Filling& filling) {
  if (path.empty()) return {};
  std::map<std::string, TensorType> expected;
  for (const auto& [name, type] : manifest.inputs) expected[name] = type;
  std::map<std::string, Tensor> given = readNpz(path, expected);
  for (const auto& [name, type] : manifest.inputs) {
    if (given.contains(name)) continue;
    require(!filling.mode.empty(),
            "{} has no {}; save that input in it, or add --fill-mode random, zeros or ones", path,
            quote(name));
    warn(fmt::format(
        "{} has no {}; filling it with {}", path, quote(name),
        filling.mode == "zeros" || filling.mode == "ones" ? filling.mode : "random values"));
  }
  return given;
}

Point pointOfRun(const Manifest& manifest, const std::map<std::string, Tensor>& given,
                 const Filling& filling) {
  std::vector<NamedType> known;
  std::vector<Shape> shapes;
  for (const NamedType& input : manifest.inputs) {
    if (!given.contains(input.name)) continue;
    known.push_back(input);
    shapes.push_back(given.at(input.name).type().shape);
  }
  return pointOf(manifest.dimensions, known, shapes, openExtents(manifest, filling.isLongest));
}

}  // namespace

std::unique_ptr<DeployedModel> loadPackage(const std::string& path, const std::string& runner) {
  constexpr double kReconnectSeconds = 30;
  Package package = readPackage(path);
  return withContext(path, [&] {
    return deploy(package,
                  {.command = runner, .reconnectSeconds = kReconnectSeconds, .onWarning = warn});
  });
}

FirstRun runOnInputs(DeployedModel& model, const std::string& packagePath,
                     const std::string& inputsPath, const Filling& filling) {
  const Manifest& manifest = model.manifest();
  const std::map<std::string, Tensor> given = givenInputs(manifest, inputsPath, filling);
  const Point point = withContext(inputsPath, [&] { return pointOfRun(manifest, given, filling); });
  const bool isRandom = filling.mode != "zeros" && filling.mode != "ones";
  const auto isMadeUp = [&](const NamedType& input) {
    return isRandom && mayIndex(input.type) && !given.contains(input.name);
  };
  // Random integers may be bad indices or divisors, which is no fault of the user's.
  for (std::vector<std::string> modes{"zeros", "ones", filling.mode};; modes.pop_back()) {
    Random random(0);
    FirstRun run;
    for (const NamedType& input : manifest.inputs)
      run.inputs.push_back(given.contains(input.name)
                               ? given.at(input.name)
                               : filled(input.type.at(point),
                                        isMadeUp(input) ? modes.back() : filling.mode, random));
    try {
      run.outputs = withContext(packagePath, [&] { return model.run(run.inputs); });
      return run;
    } catch (const Error& error) {
      // A runner does not tell the kind of a model's error.
      const bool mayBeTheValues =
          error.kind() == ErrorKind::BadValue || error.kind() == ErrorKind::System;
      if (!mayBeTheValues || count(modes) == 1 || std::ranges::none_of(manifest.inputs, isMadeUp))
        throw;
      note(fmt::format("the model refuses the integers that were made up, so they become {}",
                       modes[modes.size() - 2]));
    }
  }
}

}  // namespace hone::cli
