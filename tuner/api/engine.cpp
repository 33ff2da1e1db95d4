#include "tuner/api/engine_state.h"

namespace hone::v1 {
namespace {

Caller callerFor(const Hooks& hooks) {
  return {listenerFor(hooks), [&] { callIfSet(hooks.poll); }};
}

std::vector<Port> portsOf(const std::vector<Declaration::Port>& declared) {
  std::vector<Port> ports;
  for (const Declaration::Port& one : declared) {
    Port& port = ports.emplace_back(Port{{one.name, one.dtype}, one.axes.has_value()});
    for (const auto& [extent, name] : one.axes.value_or(std::vector<ModelSummary::Axis>())) {
      port.shape.push_back(extent);
      port.axisNames.push_back(name);
    }
  }
  return ports;
}

}  // namespace

Engine unstartedEngine(const std::string& path, const OpenFiles& given,
                       const EngineOptions& options, CustomOperators custom, bool checksDims) {
  EngineSettings settings{options.target,
                          options.database,
                          ErrorBudget::of(options.maxError, options.maxDivergence),
                          {},
                          std::move(custom)};
  require(!settings.budget || (settings.budget->bound > 0 && settings.budget->bound < 1),
          "the budget is {}; give one above 0 and below 1, such as 3e-3",
          settings.budget.value_or(ErrorBudget()).bound);
  require(options.threads >= 0, "a number of threads cannot be negative");
  if (options.threads > 0) settings.target += fmt::format(" -num-cores={}", options.threads);
  for (const auto& [name, range] : options.dims) settings.dimensions[name] = {range.min, range.max};
  const auto state = std::make_shared<Engine::State>(path, given, settings);
  if (checksDims && !state->isPackage())
    withContext(path, [&] { state->builds().axes().requireKnown(settings.dimensions); });
  return Engine(state);
}

void startEngine(const Engine& engine, const Hooks& hooks) {
  engine.state->start(callerFor(hooks));
}

Engine openEngine(const std::string& path, const EngineOptions& options, const Hooks& hooks) {
  Engine engine = unstartedEngine(path, {}, options, {});
  startEngine(engine, hooks);
  return engine;
}

Engine openEngineOn(std::string_view model, const EngineOptions& options, const Hooks& hooks) {
  Engine engine = unstartedEngine("model", filesHolding(model), options, {});
  startEngine(engine, hooks);
  return engine;
}

std::vector<Port> Engine::inputs() const { return portsOf(state->declaration().inputs); }
std::vector<Port> Engine::outputs() const { return portsOf(state->declaration().outputs); }

ModelMetadata Engine::metadata() const {
  const ModelSummary::Metadata& own = state->declaration().metadata;
  return {own.producer,         own.graphName, own.domain,    own.description,
          own.graphDescription, own.version,   own.properties};
}

int Engine::run(const Shapes& inputShapes, std::span<const void* const> inputs,
                const Allocator& allocate, const Hooks& hooks) const {
  require(
      inputs.size() == state->declaration().inputs.size() && inputShapes.size() == inputs.size(),
      "the model has {} inputs, not {} with {} shapes", state->declaration().inputs.size(),
      inputs.size(), inputShapes.size());
  const auto allocateTyped = [&](int position, const NamedType& output) {
    return allocate(position,
                    {output.name, std::string(info(output.type.dtype).name), output.type.shape},
                    output.type.bytes());
  };
  return state->run(inputShapes, inputs.data(), allocateTyped, callerFor(hooks));
}

std::vector<Array> Engine::run(const Shapes& inputShapes, std::span<const void* const> inputs,
                               const Hooks& hooks) const {
  std::vector<Array> outputs;
  const auto allocate = [&](int position, const TensorInfo& tensor, std::size_t bytes) {
    outputs.resize(position);
    const std::shared_ptr<void> data(::operator new(bytes),
                                     [](void* own) { ::operator delete(own); });
    return outputs.emplace_back(Array{tensor, data}).data.get();
  };
  outputs.resize(run(inputShapes, inputs, allocate, hooks));
  return outputs;
}

void Engine::wait(const Hooks& hooks) const {
  if (!state->isPackage()) state->builds().wait(callerFor(hooks));
}

Database Engine::database() const { return Database(state->builds().database()); }

std::vector<Task> Engine::tasksFor(const std::vector<Shapes>& runs, const Hooks& hooks) const {
  return tasksIn(state->builds().openToTune(runs, callerFor(hooks)));
}

void Engine::applyRecords(const Hooks& hooks) const {
  state->builds().applyRecords(callerFor(hooks));
}

void Engine::save(const std::string& path, const Hooks& hooks) const {
  state->save(path, callerFor(hooks));
}

}  // namespace hone::v1
