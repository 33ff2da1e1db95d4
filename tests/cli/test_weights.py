"""How much room the weights take, in a package and in memory."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import assert_close, floats, reference, run_package, save_model, stored_bytes
from conftest import hone as command
from onnxruntime.quantization import quantize_dynamic
from sequences import node, with_type

WORDS, WIDTH = 1100, 64
IDS = {"ids": np.array([[3, 0, WORDS - 1, 17, -2, 16]])}
SHAPES = [["--dim", "length=6"], ["--dim", "length=1..40"]]


def stored_as(kind, name, values, axis):
    """The nodes and constants that give `values`, roughly, and the bytes of each element."""
    if kind == "float32":
        return [], {name: values}, 4
    if kind == "float16":
        widen = node("Cast", [f"{name}.stored"], [name], to=onnx.TensorProto.FLOAT)
        return [widen], {f"{name}.stored": values.astype(np.float16)}, 2
    scale = np.abs(np.moveaxis(values, axis, 0)).reshape(values.shape[axis], -1).max(1) / 100
    steps = np.moveaxis(np.round(np.moveaxis(values, axis, -1) / scale), -1, axis)
    zero = np.full(scale.shape, 0 if kind == "int8" else 131, kind)
    operands = {"stored": (steps + zero[0]).astype(kind), "scale": scale, "zero": zero}
    constants = {f"{name}.{part}": value for part, value in operands.items()}
    return [node("DequantizeLinear", list(constants), [name], axis=axis)], constants, 1


def tied_model(kind):
    nodes, constants, size = stored_as(kind, "table", floats(WORDS, WIDTH), 0)
    nodes += [
        node("Gather", ["table", "ids"], ["embedded"]),
        node("Tanh", ["embedded"], ["hidden"]),
        node("Transpose", ["table"], ["head"]),
        node("MatMul", ["hidden", "head"], ["y"]),
    ]
    path = save_model("m.onnx", nodes, {"ids": [1, "length"]}, constants)
    return with_type(path, "ids", np.int64), size


@pytest.mark.sweep
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["float32", "float16", "int8"])
def test_tied_weights_are_stored_once(kind, shape):
    model, size = tied_model(kind)
    command("compile", model, *shape)
    assert_close(run_package("module.tar", IDS), reference(model, IDS, optimize=False))
    assert stored_bytes() < 1.25 * WORDS * WIDTH * size


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantized_lstm_keeps_its_bytes(per_channel, shape):
    weights = {"w": floats(2, 256, 80) / 9, "r": floats(2, 256, 64) / 8}
    layer = node("LSTM", ["x", "w", "r"], ["y"], hidden_size=64, direction="bidirectional")
    save_model("float.onnx", [layer], {"x": ["length", 1, 80]}, weights)
    quantize_dynamic("float.onnx", "m.onnx", per_channel=per_channel, reduce_range=True)
    command("compile", "m.onnx", *shape)
    inputs = {"x": floats(6, 1, 80)}
    assert_close(run_package("module.tar", inputs), reference("m.onnx", inputs), 0.03)
    assert stored_bytes() < 1.25 * sum(one.size for one in weights.values())


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["llvm", "llvm -mattr=-f16c", "c"])
@pytest.mark.parametrize("kind", ["float16", "int8", "uint8"])
def test_narrow_weights_stay_narrow(kind, target):
    first, filters, size = stored_as(kind, "filters", floats(64, 80, 1, 2), 0)
    second, columns, _ = stored_as(kind, "columns", floats(64 * 5, 120), 1)
    nodes = [
        *first,
        *second,
        node("Conv", ["x", "filters"], ["image"], strides=[1, 2]),
        node("BatchNormalization", ["image", "one", "one", "one", "one"], ["normal"]),
        node("Flatten", ["normal"], ["row"]),
        node("MatMul", ["row", "columns"], ["y"]),
    ]
    inputs = {"x": floats(3, 80, 1, 10)}
    model = save_model("m.onnx", nodes, inputs, filters | columns | {"one": floats(64) ** 2})
    command("compile", model, "--target", target)
    assert_close(run_package("module.tar", inputs), reference(model, inputs, optimize=False))
    assert stored_bytes() < 1.25 * (64 * 80 * 2 + 64 * 5 * 120) * size


def test_bytes_far_from_their_zero_point_keep_their_value():
    stored = np.random.default_rng(0).integers(0, 256, (160, 64), np.uint8)
    constants = {"stored": stored, "scale": np.float32(0.01), "zero": np.uint8(7)}
    nodes = [node("DequantizeLinear", list(constants), ["w"]), node("MatMul", ["x", "w"], ["y"])]
    inputs = {"x": floats(5, 160)}
    command("compile", save_model("m.onnx", nodes, inputs, constants))
    want = inputs["x"] @ ((stored - 7.0) * 0.01).astype(np.float32)
    assert_close(run_package("module.tar", inputs), [want])


@pytest.mark.parametrize("precision", ["int16", "bfloat16"])
def test_narrow_weights_take_narrow_arithmetic(precision):
    model, _ = tied_model("float16")
    command("compile", model, *SHAPES[0], "--precision", precision)
    assert_close(run_package("module.tar", IDS), reference(model, IDS), 1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_records_and_locks_apply_however_the_weights_were_stored(kind):
    model, _ = tied_model(kind)
    command("tune", model, *SHAPES[0], "--trials", 24, "-o", "t.db")
    records = ["--tuning-records", "t.db", "--require-tuned", "--write-lock", "t.lock"]
    command("compile", model, *SHAPES[0], *records, "-o", "tuned.tar")
    assert_close(run_package("tuned.tar", IDS), reference(model, IDS, optimize=False))
    command("compile", model, *SHAPES[0], "--lock", "t.lock", "-o", "locked.tar")
    assert Path("locked.tar").read_bytes() == Path("tuned.tar").read_bytes()
