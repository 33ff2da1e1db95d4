// Runs text cases for tests/cli/test_cases.py; many at once, since starting costs more than a case.
//
// Each argument is the absolute path of a folder with a file `command`, of one word on each line.
// The result goes into a file beside it: `output`, `error` if hone refuses the input, or `fault` if
// something is wrong with hone or the case, such as a rewrite that changes what is computed.
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "compiler/frontend/ir_text.h"
#include "compiler/frontend/model.h"
#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/passes/grouping_options.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/lower.h"
#include "compiler/schedule/trace.h"
#include "compiler/support/files.h"
#include "compiler/support/random.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

using Arguments = std::span<const std::string>;

constexpr const char* kUsage = R"(the commands are:
  passes
  pass NAME MODULE [--pass-config NAME=VALUE] [--disabled-pass NAME] [--codegen NAME]
                   [--regroup OPTION]
  steps FUNCTION TRACE [--stages]
  trace TRACE
  import MODEL [--input-shapes SHAPES] [--dim RANGE]... [--state TIE]...)";

constexpr double kExactTolerance = 1e-5;
constexpr double kNarrowTolerance = 2e-2;

/// Floats may differ by rounding, in proportion to the largest of them. Shapes are not compared.
void checkSameValues(const Tensor& before, const Tensor& after,
                     double tolerance = kExactTolerance) {
  constexpr const char* kChanged = "the rewrite changes the result";
  invariant(before.type().dtype == after.type().dtype &&
                before.type().elements() == after.type().elements(),
            kChanged);
  if (!isFloat(before.type().dtype)) {
    invariant(before.bytes() == after.bytes(), kChanged);
    return;
  }
  double largest = 0;
  for (const double value : before.reals()) {
    invariant(std::isfinite(value), "the case must compute finite values, or it checks nothing");
    largest = std::max(largest, std::abs(value));
  }
  for (int64_t i = 0; i < before.type().elements(); ++i)
    invariant(std::abs(after.real(i) - before.real(i)) <= tolerance * largest, kChanged);
}

void checkSameResults(const Graph& before, const Graph& after, double tolerance) {
  // The interpreter cannot run the code behind an external call.
  if (std::ranges::count(after.nodes(), Node::Kind::External, &Node::kind) > 0) return;
  Random random(0);
  std::vector<Tensor> inputs;
  for (const NodeId id : before.inputs()) inputs.push_back(Tensor::random(before[id].type, random));
  const std::vector<Tensor> wanted = interpret(before, inputs);
  const std::vector<Tensor> computed = interpret(after, inputs);
  invariant(std::ranges::equal(wanted, computed, {}, &Tensor::type, &Tensor::type),
            "the rewrite changes the types of the outputs");
  for (size_t i = 0; i < wanted.size(); ++i) checkSameValues(wanted[i], computed[i], tolerance);
}

void checkSameResult(const Program& before, const Schedule& after) {
  Random random(0);
  std::vector<Tensor> operands;
  for (const int id : before.operands())
    operands.push_back(Tensor::random(before[id].type, random));
  const Layout& layout = after.nests[after.program.output()].layout;
  checkSameValues(interpret(before, operands), layout.applyTo(interpret(after.program, operands)));
}

PassContext parseContext(Arguments options, const Graph& graph) {
  std::vector<std::string> settings;
  std::vector<std::string> disabledPasses;
  std::vector<Setting> codegens;
  SiteChoices plan;
  invariant(options.size() % 2 == 0, kUsage);
  for (size_t i = 0; i < options.size(); i += 2) {
    const std::string& flag = options[i];
    const std::string& value = options[i + 1];
    if (flag == "--pass-config") {
      settings.push_back(value);
    } else if (flag == "--disabled-pass") {
      disabledPasses.push_back(value);
    } else if (flag == "--regroup") {
      for (const Regrouping& place : regroupingsOf(graph)) {
        if (place.option == value) plan[place.site] = value;
      }
    } else {
      invariant(flag == "--codegen", kUsage);
      codegens.push_back(Setting::fromText("target", value, flag));
    }
  }
  PassContext context(settings);
  context.disabledPasses = std::move(disabledPasses);
  context.codegens = std::move(codegens);
  context.choices = std::move(plan);
  return context;
}

std::string listPasses() {
  std::string names;
  for (const Pass& pass : passes()) names += fmt::format("{}\n", pass.name);
  return names;
}

std::string runPass(std::string_view name, const std::string& modulePath, Arguments options) {
  const auto pass = std::ranges::find(passes(), name, &Pass::name);
  invariant(pass != passes().end(), "there is no such pass");
  const IrModule before = parseIr(readFile(modulePath));
  IrModule after = before;
  const PassContext context = parseContext(options, before.graph);
  pass->run(after, context);
  if (context[kLastLogits] != 0) return print(after);
  checkSameResults(before.graph, after.graph,
                   context[kPrecision] == 0 ? kExactTolerance : kNarrowTolerance);
  return print(after);
}

std::string runSteps(const std::string& functionPath, const std::string& tracePath,
                     Arguments options) {
  const bool printsStages = options.size() == 1 && options[0] == "--stages";
  invariant(printsStages || options.empty(), kUsage);
  const Graph function = parseFunction(readFile(functionPath));
  const Program program = toProgram(function);
  const Schedule schedule = *replay(program, *parseTrace(readFile(tracePath)));
  const Kernel kernel = *lower(schedule);
  // The interpreter takes fixed extents only.
  if (function.point.empty()) checkSameResult(program, schedule);
  return printsStages ? print(schedule.program, schedule.program.output()) : print(kernel);
}

std::string importModel(const std::string& path, Arguments options) {
  ImportOptions given;
  std::vector<std::string> dimensions;
  std::vector<std::string> values;
  invariant(options.size() % 2 == 0, kUsage);
  for (size_t i = 0; i < options.size(); i += 2) {
    if (options[i] == "--input-shapes") given.shapes = parseInputShapes(options[i + 1]);
    if (options[i] == "--dim") dimensions.push_back(options[i + 1]);
    if (options[i] == "--state") given.states.push_back(options[i + 1]);
    if (options[i] == "--max-extent") given.maxExtent = parseInteger(options[i + 1]);
    if (options[i] == "--input-value") values.push_back(options[i + 1]);
    if (options[i] == "--output-names") given.outputNames.push_back(options[i + 1]);
    if (options[i] == "--signature") given.signature = options[i + 1];
  }
  given.inputValues = parseInputValues(values);
  given.dimensions = parseDimensions(dimensions);
  const Model model = loadModel(path, given);
  std::string text;
  for (const std::string& warning : model.warnings) text += fmt::format("warning: {}\n", warning);
  return text + print(model);
}

std::string runCommand(Arguments words) {
  const auto isCommand = [&](std::string_view name, size_t operands) {
    return words.size() > operands && words[0] == name;
  };
  if (isCommand("passes", 0)) return listPasses();
  if (isCommand("pass", 2)) return runPass(words[1], words[2], words.subspan(3));
  if (isCommand("steps", 2)) return runSteps(words[1], words[2], words.subspan(3));
  if (isCommand("import", 1)) return importModel(words[1], words.subspan(2));
  invariant(isCommand("trace", 1), kUsage);
  return print(*parseTrace(readFile(words[1])));
}

void runCase(const std::string& folder) {
  // Messages name their files, and must not depend on where those are.
  std::filesystem::current_path(folder);
  const std::vector<std::string> command = split(readFile("command"), "\n");
  try {
    writeFile("output", runCommand(command));
  } catch (const Error& refusal) {
    writeFile("error", fmt::format("{}\n", refusal.what()));
  } catch (const std::exception& fault) {
    writeFile("fault", fmt::format("{}\n", fault.what()));
  }
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  for (const char* folder : std::span(argv + 1, argv + argc)) hone::runCase(folder);
  return 0;
}
