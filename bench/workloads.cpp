#include "bench/workloads.h"

#include "compiler/ops/builder.h"
#include "compiler/support/error.h"

namespace hone::bench {
namespace {

class Layer {
 public:
  explicit Layer(Shape shape) : value_(input(std::move(shape))) {}

  Layer& dense(int64_t columns) {
    return apply("matmul", {weights({channels(), columns})}).biasAndRelu();
  }

  Layer& conv(int64_t filters, int64_t window, int64_t stride = 1, int64_t groups = 1) {
    Attrs attrs = sliding(window, stride);
    attrs["groups"] = {groups};
    return apply("conv", {weights({window, window, channels() / groups, filters})}, attrs)
        .biasAndRelu();
  }

  Layer& maxPool(int64_t window, int64_t stride) {
    Attrs attrs = sliding(window, stride);
    attrs["window"] = {window, window};
    return apply("max_pool", {}, attrs);
  }

  Layer& attention() {
    const Shape shape = graph_.shape(value_);
    apply("matmul", {transpose(graph_, input(shape), {0, 2, 1})});
    return apply("softmax", {}, {{"axes", {2}}}).apply("matmul", {input(shape)});
  }

  Task named(const std::string& name) {
    graph_.addOutput("y", value_);
    std::vector<Task> tasks = extractTasks(graph_, PassContext());
    invariant(tasks.size() == 1, "a layer is more than one task");
    tasks[0].workload.name = name;
    return tasks[0];
  }

 private:
  static Attrs sliding(int64_t window, int64_t stride) {
    return {{"strides", {stride, stride}}, {"dilations", {1, 1}}, {"pads", Shape(4, window / 2)}};
  }

  int64_t channels() const { return graph_.shape(value_).back(); }
  NodeId input(Shape shape) { return graph_.addInput("x", {DType::Float32, std::move(shape)}); }
  NodeId weights(Shape shape) {
    return graph_.addConstant(Tensor({DType::Float32, std::move(shape)}));
  }
  Layer& biasAndRelu() { return apply("add", {weights({channels()})}).apply("relu", {}); }

  Layer& apply(std::string_view op, std::vector<NodeId> others, Attrs attrs = {}) {
    others.insert(others.begin(), value_);
    value_ = addOp(graph_, op, std::move(others), std::move(attrs));
    return *this;
  }

  Graph graph_;
  NodeId value_;
};

Layer image(int64_t size, int64_t channels) { return Layer({1, size, size, channels}); }

}  // namespace

std::vector<Task> typicalLayers() {
  return {
      Layer({128, 384}).dense(1536).named("dense_128x384x1536"),
      Layer({197, 768}).dense(192).named("dense_197x768x192"),
      Layer({1, 2048}).dense(1000).named("dense_1x2048x1000"),
      image(224, 3).conv(64, 7, 2).named("conv7x7s2_224x3x64"),
      image(56, 64).conv(64, 3).named("conv3x3_56x64x64"),
      image(14, 256).conv(256, 3).named("conv3x3_14x256x256"),
      image(28, 128).conv(256, 3, 2).named("conv3x3s2_28x128x256"),
      image(14, 1024).conv(256, 1).named("conv1x1_14x1024x256"),
      image(14, 512).conv(512, 3, 1, 32).named("grouped3x3_14x512"),
      image(56, 144).conv(144, 3, 1, 144).named("depthwise3x3_56x144"),
      image(56, 24).conv(144, 1).conv(144, 3, 2, 144).named("pointwise_depthwise_56x24x144"),
      image(112, 64).maxPool(3, 2).named("maxpool3x3s2_112x64"),
      Layer({12, 128, 32}).attention().named("attention_12x128x32"),
      Layer({2, 2048, 64}).attention().named("attention_2x2048x64"),
  };
}

}  // namespace hone::bench
