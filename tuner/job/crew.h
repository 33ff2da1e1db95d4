#pragma once

#include "tuner/measure/roofline.h"
#include "tuner/task/orders.h"

namespace hone {

/// What came of a node's order.
struct Report {
  int node = 0;
  Answer answer;
  bool isNodeLost = false;  ///< Then the answer holds only a failure, which says why.
};

/// The nodes that work for a job. One of them, the referee, confirms every winner.
class Crew {
 public:
  virtual ~Crew() = default;

  virtual int size() const = 0;
  virtual bool isReferee(int node) const = 0;

  /// The nodes without an order, the referee first.
  virtual std::vector<int> idle() const = 0;

  /// How long before the job's end a node must stop, so that its results are stored in time.
  virtual double marginSeconds(int node) const = 0;

  virtual void send(int node, Order order) = 0;

  /// Nothing if no node has answered after a short wait.
  virtual std::optional<Report> receive() = 0;

  /// It may have to be measured, so a job asks only once every task has begun.
  virtual std::optional<Roofline> roofline() = 0;

  /// Of all the workers that the job has had.
  virtual WorkerLoad load() const = 0;
};

}  // namespace hone
