#include "tuner/fleet/fleet_node.h"

#include "compiler/support/base64.h"
#include "tuner/measure/smoke_trial.h"

namespace hone {

std::string FleetNode::handle(const std::string& message) try {
  return encode(node_ ? replyTo(message) : setUp(decodeSetup(message)));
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

NodeReply FleetNode::replyTo(const std::string& message) {
  NodeReply reply;
  std::optional<Order> order;
  const std::optional<std::string> problem = problemIn([&] {
    if (const std::optional<RelayedRequest> request = decodeRelayed(message)) {
      reply.relayed = toBase64(relay(*request));
    } else {
      order = decodeOrder(message);
    }
  });
  reply.answer = order ? node_.value().carryOut(*order) : Answer{.failure = problem.value_or("")};
  return reply;
}

std::string FleetNode::relay(const RelayedRequest& request) {
  std::string reply;
  if (!request.command) {
    lines_.erase(request.line);
    return reply;
  }
  WorkerConnection& worker =
      lines_.try_emplace(request.line, WorkerOptions{.memoryBytes = INT64_MAX}).first->second;
  worker.persist([&] {
    reply =
        worker.exchange(request.command.value(), request.number, request.payload, request.limit);
  });
  return reply;
}

}  // namespace hone
