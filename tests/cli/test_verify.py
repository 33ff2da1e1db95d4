import re
import sys

import numpy as np
import pytest
from conftest import ROOT, error_of, floats, hone
from sequences import decoder
from text_models import model_of

PRODUCT = "g (float[n, 8] x, float s) => (y, z) { y = MatMul(x, w)  z = Mul(x, s) }"


@pytest.fixture(autouse=True)
def python_with_the_runtimes(monkeypatch):
    monkeypatch.setenv("HONE_PYTHON", sys.executable)


def errors_in(result):
    return [float(error) for error in re.findall(r"^ *(\S+) +\S+  '", result.stdout, re.MULTILINE)]


@pytest.mark.parametrize(
    ("flags", "engine"), [([], "ONNX Runtime"), (["--interpreter"], "hone's interpreter")]
)
def test_the_error_is_that_of_each_output(flags, engine):
    weights, x = floats(8, 4), floats(5, 8)
    hone("compile", model_of(PRODUCT, w=weights), "--dim", "n=1..9")
    result = hone("verify", "module.tar", "m.onnx", *flags)
    assert re.search(rf"takes [\d.]+ ms, and {engine}.* [\d.]+ ms", result.stdout)

    other = weights + 0.01 * floats(8, 4, seed=1)
    np.savez("in.npz", x=x, s=np.float32(2))
    command = ["verify", "module.tar", model_of(PRODUCT, w=other), "-i", "in.npz", *flags]
    result = hone(*command, status=4)
    wanted = np.linalg.norm(x @ weights - x @ other) / np.linalg.norm(x @ other)
    assert errors_in(result) == pytest.approx([wanted, 0], rel=0.01)
    assert "the error of 'y' exceeds" in result.stderr
    hone(*command, "--tolerance", 0.1)


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_without_a_runtime_the_interpreter_is_the_reference(cnn, monkeypatch, python):
    monkeypatch.setenv("HONE_PYTHON", python)
    hone("compile", cnn[0])
    result = hone("verify", "module.tar", cnn[0])
    assert "hone's interpreter" in result.stdout and "has no onnxruntime" in result.stderr


def test_a_nan_or_another_shape_fails():
    hone("compile", model_of("g (float[4] x) => (y) { y = Sqrt(x) }"))
    np.savez("in.npz", x=np.float32([1, -1, np.inf, 0]))
    hone("verify", "module.tar", "m.onnx", "-i", "in.npz")
    model_of("g (float[4] x) => (y) { a = Abs(x)  y = Sqrt(a) }")
    assert errors_in(hone("verify", "module.tar", "m.onnx", "-i", "in.npz", status=4)) == [np.inf]
    model_of("g (float[4] x) => (y) { y = Concat<axis = 0>(x, x) }")
    assert "[4], not [8]" in hone("verify", "module.tar", "m.onnx", status=4).stdout


def test_a_part_of_a_model_and_a_fixed_input():
    model = model_of(PRODUCT.replace("z = Mul(x, s)", "t = Mul(x, s)  z = Neg(t)"), w=floats(8, 4))
    hone("compile", model, "--dim", "n=3", "--output-names", "t", "--input-value", "s=3")
    assert "the same --input-value" in error_of("verify", "module.tar", model)
    hone("verify", "module.tar", model, "--input-value", "s=3")
    assert "exceeds" in error_of("verify", "module.tar", model, "--input-value", "s=4")


@pytest.mark.parametrize("flags", [[], ["--interpreter"]])
def test_a_state_starts_empty(flags):
    model = decoder()
    hone(
        "compile", model, "--dim", "new=1..8", "--dim", "past=0..32", "--state", "present.*=past.*"
    )
    result = hone("verify", "module.tar", model, *flags)
    assert ("ONNX Runtime" in result.stdout) == (not flags)


def test_tflite_is_compared_with_litert():
    model = next((ROOT / "tests/fixtures/release-0.1").rglob("*.tflite"))
    hone("compile", model)
    assert "LiteRT" in hone("verify", "module.tar", model).stdout
