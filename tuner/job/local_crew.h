#pragma once

#include "tuner/job/crew.h"
#include "tuner/job/options.h"
#include "tuner/task/node.h"

namespace hone {

/// One node in this thread, which is its own referee. Orders and answers pass as they are.
class LocalCrew : public Crew {
 public:
  LocalCrew(const Target& target, const TuneOptions& options, Runner& runner)
      : target_(target),
        runner_(runner),
        node_({target, runner, options.sampling, options.makeStrategy, options.customsFor}) {}

  int size() const override { return 1; }
  bool isReferee(int /*node*/) const override { return true; }
  std::vector<int> idle() const override { return order_ ? std::vector<int>() : std::vector{0}; }
  double marginSeconds(int /*node*/) const override { return 0; }

  void send(int /*node*/, Order order) override { order_ = std::move(order); }

  std::optional<Report> receive() override {
    const std::optional<Order> order = std::exchange(order_, std::nullopt);
    if (!order) return std::nullopt;
    return Report{.answer = node_.carryOut(*order)};
  }

  std::optional<Roofline> roofline() override { return measureRoofline(target_, runner_); }
  WorkerLoad load() const override { return runner_.workerLoad(); }

 private:
  Target target_;
  Runner& runner_;
  TuningNode node_;
  std::optional<Order> order_;
};

}  // namespace hone
