#include "tuner/fleet/roster.h"

#include "compiler/support/machine.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr double kSetUpSeconds = 120;

/// A backstop for a node that hangs without dying: longer than a round whose every run takes its
/// whole limit is likely to last.
double patienceFor(const Sampling& sampling) {
  constexpr double kLeastSeconds = 600;
  return kLeastSeconds + kRoundTrials * (sampling.timeout + sampling.leastSeconds) *
                             std::max(sampling.runs, 1) * (sampling.samples + 3.0);
}

}  // namespace

Roster::Roster(Fleet& fleet, NodeSetup setup, const TuneOptions& options)
    : fleet_(fleet),
      setup_(encode(std::move(setup))),
      options_(options),
      patienceSeconds_(patienceFor(options.sampling)) {
  while (const std::optional<FleetEvent> event = fleet_.receive(0)) take(*event);
  while (std::ranges::any_of(nodes_, [](const auto& node) { return node.second.host.empty(); })) {
    if (options.isInterrupted()) throw Stopped();
    receive(Fleet::kPollSeconds);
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

/// On the driver's host if it can be, since compiling there prefers that host's records. Otherwise
/// by name, so that a job that resumes finds its own.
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

void Roster::send(int node, Order order) {
  nodes_.at(node).busySince = Clock::now();
  fleet_.send(node, encode(std::move(order)));
}

std::optional<Report> Roster::receive(double seconds) {
  for (const auto& [id, node] : nodes_) {
    const double limit = node.host.empty() ? kSetUpSeconds : patienceSeconds_;
    if (node.busySince && secondsSince(*node.busySince) > limit)
      return remove(id, "it does not answer");
  }
  const std::optional<FleetEvent> event = fleet_.receive(seconds);
  return event ? take(*event) : std::nullopt;
}

std::optional<Report> Roster::take(const FleetEvent& event) {
  using enum FleetEvent::Kind;
  if (event.kind == Warning) options_.onWarning(printable(event.text));
  if (event.kind == LeftOut) leaveOut(printable(event.text));
  if (event.kind == Joined) {
    nodes_[event.node] = {printable(event.text), "", Clock::now()};
    fleet_.send(event.node, setup_);
  }
  if ((event.kind != Lost && event.kind != Replied) || !nodes_.contains(event.node))
    return std::nullopt;
  if (event.kind == Lost) return remove(event.node, event.text);

  Result<Answer> answer = attempt([&] { return decodeAnswer(event.text); });
  if (!answer) return remove(event.node, "it has another release of hone");
  if (!answer->unfitness.empty()) return remove(event.node, answer->unfitness);
  Node& node = nodes_[event.node];
  node.busySince.reset();
  if (answer->load.running > 0) loads_[event.node] = answer->load;
  if (!node.host.empty()) return Report{event.node, std::move(*answer)};
  node.host = answer->host;
  // Nodes that start together disturb each other's probes, so the fastest is nearest the truth.
  for (const Roofline& found : answer->roofline) {
    if (!roofline_ || found.flops > roofline_->flops) roofline_ = found;
  }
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
  return gone.busySince ? std::optional(Report{node, {.failure = "lost " + text}}) : std::nullopt;
}

void Roster::dismissAll() {
  for (const auto& [id, node] : std::exchange(nodes_, {})) fleet_.dismiss(id);
  referee_.reset();
}

}  // namespace hone
