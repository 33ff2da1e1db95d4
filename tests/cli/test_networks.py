"""Operators in combination, where layout, fusion and default schedules meet."""

import numpy as np
from conftest import assert_close, floats, hone, reference, run_package, save_model
from onnx import helper


class Network:
    def __init__(self):
        self.nodes, self.constants = [], {}

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def weights(self, *shape):
        fan_in = np.float32(np.prod(shape[1:]))
        return self.constant(floats(*shape, seed=len(self.constants)) / np.sqrt(fan_in))

    def __call__(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, *shape, **attributes):
        pads = [extent // 2 for extent in shape[2:]] * 2
        return self(
            "Conv", x, self.weights(*shape), self.weights(shape[0]), pads=pads, **attributes
        )

    def batch_norm(self, x, channels):
        statistics = [self.weights(channels) for _ in range(3)]
        return self("BatchNormalization", x, *statistics, self.constant(floats(channels) ** 2))


def test_a_network_with_awkward_shapes_and_branches():
    net = Network()
    x = net.batch_norm(net.conv("x", 20, 3, 5, 5, strides=[2, 2]), 20)
    x = net("Mul", x, net("Sigmoid", x))
    squeezed = net("Relu", net.conv(net("GlobalAveragePool", x), 5, 20, 1, 1))
    x = net("Mul", x, net("Sigmoid", net.conv(squeezed, 20, 5, 1, 1)))
    branches = [
        net.conv(x, 40, 5, 3, 3, group=4),
        net.conv(x, 20, 1, 7, 7, group=20),
        net.conv(x, 33, 20, 3, 3),
        net("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
    ]
    x = net("Relu", net.batch_norm(net("Concat", *branches, axis=1), 113))
    features = net.conv(x, 32, 113, 3, 3)
    columns = net("Reshape", features, net.constant([3, 32, -1]))
    tokens = net("LayerNormalization", net("Transpose", columns, perm=[0, 2, 1]), net.weights(32))
    outputs = [
        features,
        net.conv(x, 1, 113, 3, 3, dilations=[2, 2]),
        net("Softmax", features, axis=1),
        net("ReduceMean", net("MatMul", tokens, columns), net.constant([1]), keepdims=0),
        net.conv(columns, 9, 32, 3),
    ]
    inputs = {"x": floats(3, 3, 37, 29)}
    model = save_model("m.onnx", net.nodes, inputs, net.constants, outputs)
    assert "warning" not in hone("compile", model, "--target", "llvm -num-cores=2").stderr
    assert_close(run_package("module.tar", inputs), reference(model, inputs))
