#include "tuner/fleet/node.h"

#include "compiler/ops/op.h"
#include "compiler/support/base64.h"
#include "tuner/smoke_trial.h"

namespace hone {
namespace {

std::vector<Tensor> constantsOf(const TaskText& text, const Program& program) {
  std::vector<Tensor> constants;
  for (const int id : program.operands()) {
    const std::string& encoded = text.constants.at(constants.size());
    constants.push_back(encoded.empty() ? Tensor() : Tensor(program[id].type, fromBase64(encoded)));
  }
  return constants;
}

Candidate candidateOf(const SearchSpace& space, const std::string& trace) {
  return std::move(*space.replay(std::move(*parseTrace(trace))));
}

}  // namespace

FleetNode::Search::Search(const TaskText& text, FleetNode& node)
    : task(taskOf(text.workload)),
      space(toProgram(*task.function), node.setup_.target),
      strategy(strategyNamed(node.setup_.tuner)(space, node.model_, seedFor(task, text.seed))),
      measurer(space, task.workload.key, *node.runner_, node.setup_.sampling,
               constantsOf(text, space.program())) {}

std::string FleetNode::handle(const std::string& message) {
  std::string problem;
  const bool isSetUp = runner_.has_value();
  try {
    return encode(isSetUp ? obey(decodeOrder(message)) : setUp(message));
  } catch (const Stopped&) {
    return encode(Answer{.wasStopped = true});
  } catch (const std::bad_alloc&) {
    problem = "out of memory";
  } catch (const std::exception& error) {
    problem = error.what();
  }
  if (!isSetUp) return encode(Answer{.unfitness = problem});
  try {
    deadline_ = Clock::time_point::max();
    runner_->restart();
    runSmokeTrial(setup_.target, *runner_);
    return encode(Answer{.failure = problem});
  } catch (const std::exception& error) {
    return encode(Answer{.unfitness = error.what()});
  }
}

Answer FleetNode::setUp(const std::string& message) {
  setup_ = decodeSetup(message);
  const Device device = thisMachine();
  if (const std::string difference = whyUnlike(device, setup_.target); !difference.empty())
    fail("{} (its own target is \"{}\")", difference, targetTextFor(device));
  runner_.emplace(WorkerOptions{.memoryBytes = setup_.workerMemoryBytes,
                                .mustStop = [this] { return Clock::now() >= deadline_; }});
  runSmokeTrial(setup_.target, *runner_);
  Answer answer{.host = device.host};
  if (const std::optional<Roofline> roofline = measureRoofline(setup_.target, *runner_))
    answer.roofline = {*roofline};
  return answer;
}

Answer FleetNode::obey(const Order& order) {
  deadline_ = secondsFromNow(order.secondsLeft);
  for (const TaskText& text : order.introduction) texts_[order.task] = text;
  Search& search = searches_.try_emplace(order.task, texts_.at(order.task), *this).first->second;
  Answer answer;
  if (order.duty == Duty::Start) start(search, order, answer);
  if (order.duty == Duty::Propose) propose(search, order, answer);
  if (order.duty == Duty::Measure) measure(search, order, answer);
  for (const Trial& trial : answer.trials) {
    if (trial.confirmed) search.incumbentTrace = trial.trace;
  }
  if (search.measurer.incumbent()) answer.demand = search.measurer.incumbent()->demand;
  answer.load = runner_->workerLoad();
  return answer;
}

void FleetNode::start(Search& search, const Order& order, Answer& answer) {
  const Candidate standard = search.space.defaultCandidate();
  const std::optional<Trial> adopted =
      adoptFirstValid(order.records, search.space, standard, search.measurer, answer.refusals);
  if (adopted) {
    answer.adoptedId = adopted->id;
    search.incumbentTrace = adopted->trace;
  } else {
    answer.trials = search.measurer.measure({standard});
  }
}

void FleetNode::propose(Search& search, const Order& order, Answer& answer) {
  for (const auto& [workload, text, time] : order.samples) {
    if (const std::optional<Features> features = parseFeatures(text))
      model_.add(workload, *features, time);
  }
  model_.update();
  Strategy& strategy = *search.strategy;
  for (const std::string& hash : order.takenHashes) strategy.observe({}, hash, std::nullopt);
  for (const auto& [text, hash, time] : order.elites) {
    Result<Trace> trace = parseTrace(text);
    if (trace && search.eliteHashes.insert(hash).second) strategy.observe(*trace, hash, time);
  }
  suggest(order.similar, strategy);
  const std::vector<Candidate> candidates =
      order.refines ? strategy.refine(parseTrace(order.records.at(0).trace)->decisions, order.limit)
                    : strategy.propose(order.limit);
  for (const Candidate& candidate : candidates)
    answer.proposals.push_back({print(candidate.trace), candidate.codeHash()});
}

void FleetNode::measure(Search& search, const Order& order, Answer& answer) {
  for (const Trial& best : order.records) {
    const std::optional<Incumbent>& own = search.measurer.incumbent();
    if (own && search.incumbentTrace == best.trace && own->seconds == best.seconds) continue;
    const Trial check = search.measurer.adopt(candidateOf(search.space, best.trace), best);
    require(check.confirmed, "the best kernel so far fails on this node: {}", check.detail);
    search.incumbentTrace = best.trace;
  }
  std::vector<Candidate> candidates;
  candidates.reserve(order.traces.size());
  for (const std::string& trace : order.traces)
    candidates.push_back(candidateOf(search.space, trace));
  answer.trials = search.measurer.measure(candidates);
}

}  // namespace hone
