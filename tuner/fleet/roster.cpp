#include "tuner/fleet/roster.h"

#include "compiler/support/base64.h"
#include "compiler/support/machine.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr double kSetUpSeconds = 120;

/// A backstop for a node that hangs without dying: longer than a round whose every run takes its
/// whole limit is likely to last.
double patienceFor(const Sampling& sampling) {
  constexpr double kLeastSeconds = 600;
  constexpr double kLapsOfARace = 3;
  const double sampleSeconds =
      (sampling.timeout + sampling.leastSeconds) * std::max(sampling.runs, 1);
  return kLeastSeconds + kRoundTrials * sampleSeconds * (sampling.samples + kLapsOfARace);
}

}  // namespace

Roster::Roster(Fleet& fleet, const NodeSetup& setup, const TuneOptions& options)
    : fleet_(fleet),
      setup_(encode(setup)),
      options_(options),
      patienceSeconds_(patienceFor(options.sampling)) {
  while (const std::optional<FleetEvent> event = fleet_.receive(0)) take(*event);
  while (std::ranges::any_of(nodes_, [](const auto& node) { return node.second.host.empty(); })) {
    if (options.isInterrupted()) throw Stopped();
    Roster::receive();
  }
  constexpr size_t kMostListed = 8;
  if (nodes_.empty()) leftOut_.resize(std::min(leftOut_.size(), kMostListed));
  require(!nodes_.empty(), "no node of the cluster can tune for this target; {}",
          leftOut_.empty() ? "start one that has CPUs"
                           : "change the --target or the nodes:\n  " + join(leftOut_, "\n  "));
  hasStarted_ = true;
  for (const std::string& text : std::exchange(leftOut_, {})) leaveOut(text);
  chooseReferee();
}

void Roster::leaveOut(const std::string& text) {
  if (hasStarted_) return options_.onWarning("leaving out " + text);
  leftOut_.push_back(text);
}

/// The driver's host comes first, since compiling there prefers its records. The others go by name,
/// so that a job that resumes has the same referee.
void Roster::chooseReferee() {
  if (referee_ || !hasStarted_) return;
  const auto rank = [&, own = hostName()](int node) {
    return std::pair(nodes_[node].host != own, nodes_[node].host);
  };
  for (const auto& [id, node] : nodes_) {
    if (!node.host.empty() && (!referee_ || rank(id) < rank(*referee_))) referee_ = id;
  }
}

WorkerLoad Roster::load() const {
  WorkerLoad total;
  for (const auto& [node, load] : loads_)
    total = {total.running + load.running, total.waiting + load.waiting};
  return total;
}

std::vector<int> Roster::idle() const {
  std::vector<int> found;
  for (const auto& [id, node] : nodes_) {
    if (!node.busySince) found.insert(isReferee(id) ? found.begin() : found.end(), id);
  }
  return found;
}

double Roster::marginSeconds(int node) const {
  constexpr double kTripSeconds = 0.3;
  // Another node's winner has to reach the driver, then the referee, and then the driver again.
  constexpr int kTripsOfAWinner = 3;
  return isReferee(node) ? kTripSeconds : kTripsOfAWinner * kTripSeconds;
}

void Roster::send(int node, Order order) {
  nodes_.at(node).busySince = Clock::now();
  fleet_.send(node, encode(order));
}

std::optional<Report> Roster::receive() {
  for (const auto& [id, node] : nodes_) {
    const double limit = node.host.empty() ? kSetUpSeconds : patienceSeconds_;
    if (node.busySince && secondsSince(*node.busySince) > limit)
      return remove(id, "it does not answer");
  }
  const std::optional<FleetEvent> event = fleet_.receive(Fleet::kPollSeconds);
  return event ? take(*event) : std::nullopt;
}

std::optional<Report> Roster::take(const FleetEvent& event) {
  const bool isMember = nodes_.contains(event.node);
  switch (event.kind) {
    case FleetEvent::Kind::Joined:
      nodes_[event.node] = {.name = printable(event.text), .busySince = Clock::now()};
      fleet_.send(event.node, setup_);
      break;
    case FleetEvent::Kind::Replied:
      return isMember ? takeReply(event.node, event.text) : std::nullopt;
    case FleetEvent::Kind::Lost:
      return isMember ? remove(event.node, event.text) : std::nullopt;
    case FleetEvent::Kind::LeftOut:
      leaveOut(printable(event.text));
      break;
    case FleetEvent::Kind::Warning:
      options_.onWarning(printable(event.text));
      break;
  }
  return std::nullopt;
}

std::optional<Report> Roster::takeReply(int id, const std::string& text) {
  Result<NodeReply> reply = attempt([&] { return decodeReply(text); });
  if (!reply) return remove(id, "it has another release of hone");
  if (!reply->unfitness.empty()) return remove(id, reply->unfitness);
  Node& node = nodes_[id];
  node.busySince.reset();
  if (!node.host.empty()) {
    if (reply->answer.load.running > 0) loads_[id] = reply->answer.load;
    relayed_ = std::move(reply->relayed);
    return Report{id, std::move(reply->answer)};
  }
  node.host = reply->host;
  // Nodes that start together disturb each other's probes, so the fastest is nearest the truth.
  const std::optional<Roofline>& found = reply->roofline;
  if (found && (!roofline_ || found->flops > roofline_->flops)) roofline_ = found;
  chooseReferee();
  return std::nullopt;
}

std::optional<Report> Roster::remove(int node, const std::string& cause) {
  const Node gone = nodes_.extract(node).mapped();
  fleet_.dismiss(node);
  const std::string text = fmt::format("{}: {}", gone.name, printable(cause));
  if (gone.host.empty()) {
    leaveOut(text);
    return std::nullopt;
  }
  options_.onWarning("lost " + text);
  if (isReferee(node)) referee_.reset();
  chooseReferee();
  if (!gone.busySince) return std::nullopt;
  return Report{.node = node, .answer = {.failure = "lost " + text}, .isNodeLost = true};
}

void Roster::awaitAll() {
  const auto hasOrder = [](const auto& node) {
    return node.second.busySince && !node.second.host.empty();
  };
  while (std::ranges::any_of(nodes_, hasOrder) && !options_.isInterrupted()) receive();
}

std::string Roster::relay(RelayedRequest request) {
  if (options_.isInterrupted()) throw Stopped();
  if (!referee_) throw WorkerUnreachable("every node is lost; start some again");
  const int node = *referee_;
  nodes_.at(node).busySince = Clock::now();
  fleet_.send(node, encode(std::move(request)));
  std::optional<Report> report;
  while (!(report = receive())) {
    if (options_.isInterrupted()) throw Stopped();
  }
  if (report->isNodeLost) throw WorkerUnreachable(report->answer.failure);
  if (!report->answer.failure.empty())
    throw KernelFailure(Outcome::Rejected, report->answer.failure);
  return fromBase64(std::exchange(relayed_, {}));
}

void Roster::dismissAll() {
  for (const auto& [id, node] : std::exchange(nodes_, {})) fleet_.dismiss(id);
  referee_.reset();
}

}  // namespace hone
