"""Models that ONNX Runtime's quantizer writes, against ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close, floats, hone, reference, run_package, save_model
from onnx.helper import make_node
from onnxruntime import quantization as q

INPUTS = {"x": floats(2, 3, 12, 10)}


class Calibration(q.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([INPUTS])

    def get_next(self):
        return next(self.batches, None)


@pytest.fixture
def network():
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], "a", pads=[1, 1, 1, 1]),
        make_node("LeakyRelu", "a", "b"),
        make_node("MaxPool", "b", "c", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Conv", ["c", "w2"], "d", group=16, pads=[1, 1, 1, 1]),
        make_node("Sigmoid", "d", "e"),
        make_node("Mul", "de", "f"),
        make_node("Add", "cf", "g"),
        make_node("Concat", "gd", "h", axis=1),
        make_node("AveragePool", "h", "i", kernel_shape=[2, 2]),
        make_node("GlobalAveragePool", "i", "j"),
        make_node("Flatten", "j", "k"),
        make_node("Gemm", ["k", "w3", "b3"], "l", transB=1),
        make_node("MatMul", ["l", "w4"], "y"),
        make_node("Softmax", "y", "z"),
    ]
    shapes = {
        "w1": (16, 3, 3, 3),
        "b1": (16,),
        "w2": (16, 1, 3, 3),
        "w3": (21, 32),
        "b3": (21,),
        "w4": (21, 9),
    }
    return save_model(
        "float.onnx",
        nodes,
        INPUTS,
        {name: floats(*shape) / 5 for name, shape in shapes.items()},
        "yz",
    )


def check_integer_kernels(model):
    hone("tune", model, "--trials", 30, "-o", "t.db")
    hone("compile", model, "--tuning-records", "t.db", "--require-tuned", "--dump-code", "relay")
    types = re.findall(r": (\w+)\S+ = (?:conv|matmul)\(", Path("module.tar.relay").read_text())
    assert types == ["int32"] * 4
    assert_close(run_package("module.tar", INPUTS), reference(model, INPUTS, optimize=False), 0.02)


@pytest.mark.parametrize("form", [q.QuantFormat.QDQ, q.QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("dtype", "per_channel"), [(q.QuantType.QInt8, True), (q.QuantType.QUInt8, False)]
)
@pytest.mark.slow
def test_static_quantization(network, form, dtype, per_channel):
    q.quantize_static(
        network,
        "m.onnx",
        Calibration(),
        form,
        per_channel=per_channel,
        activation_type=dtype,
        weight_type=dtype,
    )
    check_integer_kernels("m.onnx")


def test_dynamic_quantization(network):
    q.quantize_dynamic(network, "m.onnx", weight_type=q.QuantType.QUInt8)
    check_integer_kernels("m.onnx")


def test_a_dynamically_quantized_lstm():
    inputs = {"x": floats(5, 2, 7)}
    node = make_node("LSTM", "xwr", "y", hidden_size=6, direction="bidirectional")
    save_model("float.onnx", [node], inputs, {"w": floats(2, 24, 7) / 3, "r": floats(2, 24, 6) / 3})
    q.quantize_dynamic("float.onnx", "m.onnx", per_channel=True, reduce_range=True)
    assert "DynamicQuantizeLSTM" in hone("inspect", "m.onnx").stdout
    hone("compile", "m.onnx")
    assert_close(run_package("module.tar", inputs), reference("m.onnx", inputs), 0.03)


def test_integer_products_are_exact():
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 256, shape).astype(np.uint8) for shape in [(9, 35), (35, 20)])
    inputs = {"a": a, "b": b, "y": np.array(np.uint8(201)), "z": b[0]}
    hone(
        "compile",
        save_model("m.onnx", [make_node("MatMulInteger", "abyz", "c")], inputs, outputs="c"),
    )
    assert_close(
        run_package("module.tar", inputs), [(a.astype("i") - 201) @ (b.astype("i") - b[0])]
    )
