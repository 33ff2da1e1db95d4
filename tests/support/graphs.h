#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "compiler/ops/builder.h"
#include "compiler/support/random.h"
#include "compiler/target/target.h"

namespace hone::test {

/// A graph with shorthands for seeded operands.
class TestGraph : public Graph {
 public:
  explicit TestGraph(uint64_t seed = 1) : random_(seed) {}

  NodeId input(Shape shape, DType dtype = DType::Float32);
  NodeId weights(Shape shape, double low = -1);
  NodeId op(std::string_view name, std::vector<NodeId> inputs, Attrs attrs = {});

  /// A channels-last convolution with a square window and "same" padding.
  NodeId conv(NodeId x, int64_t filters, int64_t window, int64_t stride = 1, int64_t groups = 1);

  /// This graph, with `result` as its next output.
  Graph returning(NodeId result);

 private:
  Random random_;
};

/// `relu(x * weights + bias)`, fused into one function.
Graph denseLayer(int64_t rows, int64_t depth, int64_t columns, uint64_t seed = 1);

std::vector<Tensor> randomInputs(const Graph& graph, uint64_t seed = 2);

/// Integers must be equal, and floats within `tolerance` of the largest expected magnitude.
testing::AssertionResult isClose(const Tensor& got, const Tensor& want, double tolerance = 1e-4);

/// The message of the Error that `action` throws.
std::string errorOf(const std::function<void()>& action);

/// This machine, or with the attributes in HONE_TEST_TARGET the one of testRunner().
Target hostTarget(int cores = 1);

}  // namespace hone::test
