#include "tuner/fleet/fleet_node.h"

#include "tuner/measure/smoke_trial.h"

namespace hone {

std::string FleetNode::handle(const std::string& message) try {
  return encode(node_ ? NodeReply{.answer = answerTo(message)} : setUp(decodeSetup(message)));
} catch (const std::exception& error) {
  return encode(NodeReply{.unfitness = error.what()});
}

NodeReply FleetNode::setUp(const NodeSetup& setup) {
  const Device device = thisMachine();
  if (const std::string difference = whyUnlike(device, setup.target); !difference.empty())
    fail("{} (its own target is \"{}\")", difference, targetTextFor(device));
  runner_.emplace(WorkerOptions{.memoryBytes = setup.workerMemoryBytes});
  runSmokeTrial(setup.target, *runner_);
  node_.emplace(TuningBench{setup.target, *runner_, setup.sampling, strategyNamed(setup.tuner)});
  return {.host = device.host, .roofline = measureRoofline(setup.target, *runner_)};
}

Answer FleetNode::answerTo(const std::string& message) {
  Order order;
  if (const std::optional<std::string> problem = problemIn([&] { order = decodeOrder(message); }))
    return {.failure = *problem};
  return node_->carryOut(order);
}

}  // namespace hone
