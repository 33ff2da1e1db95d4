"""Writes a small convolutional network with seeded weights: example_cnn.py OUTPUT.onnx"""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Network:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def weights(self, *shape: int) -> str:
        name = f"weights{len(self.initializers)}"
        values = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        self.initializers.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def add(self, op: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{op.lower()}{len(self.nodes)}"
        node = helper.make_node(op, inputs, [name])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def conv(self, x: str, channels: int, filters: int, stride: int = 1) -> str:
        operands = x, self.weights(filters, channels, 3, 3), self.weights(filters)
        return self.add("Conv", *operands, strides=[stride] * 2, pads=[1] * 4)


def make_model() -> onnx.ModelProto:
    net = Network()
    x, channels = "image", 3
    for filters in (32, 64, 128):
        x = net.add("Relu", net.conv(x, channels, filters, stride=2))
        x = net.add("Relu", net.add("Add", net.conv(x, filters, filters), x))
        channels = filters
    features = net.add("Flatten", net.add("GlobalAveragePool", x))
    scores = net.add("Softmax", net.add("Gemm", features, net.weights(10, channels), transB=1))
    graph = helper.make_graph(
        net.nodes,
        "example",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 96, 96])],
        [helper.make_tensor_value_info(scores, onnx.TensorProto.FLOAT, [1, 10])],
        net.initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    onnx.save(make_model(), sys.argv[1])
