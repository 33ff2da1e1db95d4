#include "compiler/codegen/build.h"

#include <fstream>

#include "compiler/codegen/arena.h"
#include "compiler/codegen/linker.h"
#include "compiler/codegen/model_source.h"
#include "compiler/loops/interpreter.h"
#include "compiler/ops/op.h"
#include "compiler/schedule/lower.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// Streams constants to a file as they are packed, so that only one is in memory at a time.
class ConstantWriter {
 public:
  explicit ConstantWriter(std::string path)
      : path_(std::move(path)), file_(path_, std::ios::binary) {
    file_ << std::string(HONE_PARAMS_HEADER_BYTES, ' ');
  }

  /// Returns the tensor's offset. Equal contents are stored once.
  int64_t add(const Tensor& tensor) {
    const std::string_view bytes = tensor.bytes();
    const auto [entry, isNew] = offsets_.try_emplace(stableHash(bytes), size_);
    if (isNew) {
      const int64_t padded = roundUp(std::ssize(bytes), kCacheLineBytes);
      file_ << bytes << std::string(padded - bytes.size(), '\0');
      size_ += padded;
      hashes_ += entry->first;
    }
    return entry->second;
  }

  void finish(ModelPlan& plan) {
    plan.constantBytes = size_;
    plan.paramsHeader = "hone params 1 " + stableHash(hashes_);
    plan.paramsHeader.resize(HONE_PARAMS_HEADER_BYTES, ' ');
    file_.seekp(0) << plan.paramsHeader;
    file_.close();
    if (!file_) fail("{}: cannot write: {}; set TMPDIR to a larger folder", path_, systemError());
  }

 private:
  std::string path_;
  std::ofstream file_;
  std::map<std::string, int64_t> offsets_;
  std::string hashes_;
  int64_t size_ = 0;
};

struct BuiltFunction {
  int number = 0;
  Schedule schedule;
  std::vector<int> arguments;
  CompiledKernel compiled;
  CallInfo info;
};

class ModelBuilder {
 public:
  ModelBuilder(const Graph& graph, const Target& target, const TraceSource& traceFor,
               const std::string& constantsPath)
      : graph_(graph),
        target_(target),
        traceFor_(traceFor),
        constants_(constantsPath),
        usesLeft_(graph.useCounts()),
        places_(graph.size(), {HONE_WORKSPACE, 0}) {}

  /// The plan points into this object.
  ModelPlan plan(Manifest& manifest) {
    for (const NodeId id : graph_.inputs()) {
      places_[id] = {HONE_INPUT, manifest.inputs.size()};
      manifest.inputs.push_back({graph_[id].name, graph_[id].type});
    }
    for (const Output& output : graph_.outputs()) {
      places_[output.node] = {HONE_OUTPUT, manifest.outputs.size()};
      manifest.outputs.push_back({output.name, {graph_[output.node].type.dtype, output.shape}});
    }
    ModelPlan plan;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].kind != Node::Kind::Call || graph_[id].type.elements() == 0) continue;
      const BuiltFunction& function = build(*graph_[id].function);
      if (function.number == count(plan.kernels)) plan.kernels.push_back(&function.compiled);
      plan.calls.push_back(planCall(id, function));
      manifest.calls.push_back(function.info);
    }
    constants_.finish(plan);
    manifest.workspaceBytes = workspace_.size();
    return plan;
  }

 private:
  const BuiltFunction& build(const Graph& function) {
    const std::string text = canonicalText(function, TextDetail::Scalars);
    if (const auto found = functions_.find(text); found != functions_.end()) return found->second;
    const Program program = toProgram(function);
    const int number = count(functions_);
    Schedule schedule = std::move(*replay(program, traceFor_(function)));
    const Kernel kernel = std::move(*lower(schedule));
    BuiltFunction built{number,
                        std::move(schedule),
                        kernel.arguments,
                        compileKernel(kernel, target_, fmt::format("kernel{}", number)),
                        {fmt::format("k{} {} {}", number, describeFunction(function),
                                     print(program[program.output()].type.shape)),
                         program.flops()}};
    return functions_.emplace(text, std::move(built)).first->second;
  }

  PlannedCall planCall(NodeId id, const BuiltFunction& function) {
    const Node& node = graph_[id];
    const Program& program = function.schedule.program;
    std::vector<Tensor> passed;
    std::vector<NodeId> activations;
    for (const NodeId input : node.inputs) {
      passed.push_back(graph_[input].data);
      if (!graph_[input].isConstant()) activations.push_back(input);
    }
    std::vector<Tensor> values = bindOperands(program, operandsOf(*node.function, passed));
    std::vector<int> inputStages = program.operands();
    std::erase_if(inputStages,
                  [&](int stage) { return program[stage].source != Stage::Source::Input; });

    if (places_[id].space == HONE_WORKSPACE)
      places_[id].at = workspace_.allocate(node.type.bytes());
    PlannedCall call{function.number, {}, workspace_.allocate(function.compiled.sharedBytes)};
    for (const int stage : function.arguments) {
      if (stage == program.output()) {
        call.operands.push_back(places_[id]);
      } else if (const auto input = std::ranges::find(inputStages, stage);
                 input != inputStages.end()) {
        call.operands.push_back(places_[activations[input - inputStages.begin()]]);
      } else {
        evaluateStage(program, stage, values);
        const Tensor packed = function.schedule.plans[stage].layout.applyTo(values[stage]);
        call.operands.push_back({HONE_CONSTANT, static_cast<size_t>(constants_.add(packed))});
      }
    }
    workspace_.release(call.scratch);
    for (const NodeId input : activations) {
      if (--usesLeft_[input] == 0 && places_[input].space == HONE_WORKSPACE) {
        workspace_.release(static_cast<int64_t>(places_[input].at));
      }
    }
    return call;
  }

  const Graph& graph_;
  const Target& target_;
  const TraceSource& traceFor_;
  ConstantWriter constants_;
  Arena workspace_;
  std::vector<int> usesLeft_;
  std::vector<hone_operand> places_;
  std::map<std::string, BuiltFunction> functions_;
};

}  // namespace

void checkModuleName(const std::string& name) {
  constexpr size_t kLongest = 128;
  const auto allowed = [](unsigned char code) {
    return (code < 0x80 && std::isalnum(code) != 0) || code == '_';
  };
  require(
      !name.empty() && name.size() <= kLongest && std::ranges::all_of(name, allowed),
      "--module-name: {} cannot be part of a C name; use up to {} letters, digits and underscores",
      quote(name), kLongest);
}

std::string describeFunction(const Graph& function) {
  constexpr size_t kMostNames = 5;
  const bool isChain = std::ranges::count(function.nodes(), "keep", &Node::op) > 0;
  std::vector<std::string> names;
  for (const Node& node : function.nodes()) {
    if (node.kind != Node::Kind::Operator || isView(node)) continue;
    const bool isHeavy = findOp(node.op).fusion == Fusion::Heavy;
    if (!isChain || isHeavy)
      names.insert(isHeavy && !isChain ? names.begin() : names.end(), node.op);
  }
  if (isChain) return join(names, ">");
  if (names.empty()) return function.nodes().back().op;
  if (names.size() > kMostNames) {
    names[kMostNames - 1] = fmt::format("{}more", names.size() - kMostNames + 1);
    names.resize(kMostNames);
  }
  return join(names, "+");
}

void buildModel(const Graph& fused, const PassContext& context, const Target& target,
                const TraceSource& traceFor, const std::string& moduleName,
                const std::string& folder) {
  checkModuleName(moduleName);
  Manifest manifest{moduleName, target.triple, print(target), context[kFuseLinkParams] != 0};
  const std::string paramsPath = folder + "/mod.params";
  ModelBuilder builder(fused, target, traceFor,
                       manifest.linkParams ? folder + "/" + kLinkedConstantsFile : paramsPath);
  const ModelPlan plan = builder.plan(manifest);
  if (manifest.linkParams) writeFile(paramsPath, plan.paramsHeader);
  writeFile(folder + "/mod.h", modelHeader(manifest));
  writeFile(folder + "/mod.c", modelSource(plan, manifest, target));
  linkModel(folder, plan.kernels, target);
  manifest.libraryHash = stableHash(readFile(folder + "/mod.so"));
  writeManifest(folder, manifest);
}

}  // namespace hone
