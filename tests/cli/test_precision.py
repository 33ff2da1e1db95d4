"""--precision, against ONNX Runtime's float32."""

import platform
from pathlib import Path

import numpy as np
import pytest
from conftest import error_of, floats, hone, reference, run_package, save_model
from onnx import helper
from other_cpus import ARM, HERE, require_tools, run_with

node = helper.make_node

# The least and the most error of a few layers.
ERRORS = {
    "int16": (1e-5, 1e-3),
    "bfloat16": (1e-3, 2e-2),
    "float16": (1e-4, 5e-3),
    "int8": (3e-3, 6e-2),
}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


def distance(got, want):
    want = want.astype(np.float64)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def mixed_network():
    """A stem, a 3x3 convolution, and attention over its pixels."""
    nodes = [
        node("Conv", ["x", "w1"], ["c1"], pads=[2] * 4, strides=[2, 2]),
        node("Relu", ["c1"], ["r1"]),
        node("Conv", ["r1", "w2"], ["c2"], pads=[1] * 4),
        node("Reshape", ["c2", "heads"], ["keys"]),
        node("Transpose", ["keys"], ["queries"], perm=[0, 2, 1]),
        node("MatMul", ["queries", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "queries"], ["mixed"]),
        node("MatMul", ["mixed", "w3"], ["dense"]),
        node("Gelu", ["dense"], ["y"]),
    ]
    constants = {
        "w1": floats(32, 3, 5, 5) / 9,
        "w2": floats(32, 32, 3, 3) / 20,
        "w3": floats(16, 24),
        "heads": np.array([2, 16, -1]),
    }
    inputs = {"x": floats(1, 3, 24, 22)}
    return save_model("m.onnx", nodes, inputs, constants), inputs


@pytest.mark.parametrize("precision", ERRORS)
def test_the_error_is_that_of_the_format(precision):
    model, inputs = mixed_network()
    assert "unmeasured" in hone("compile", model, "--precision", precision).stdout
    least, most = ERRORS[precision]
    assert (
        least < distance(run_package("module.tar", inputs)[0], reference(model, inputs)[0]) < most
    )


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize(
    ("target", "precision", "instruction", "tools"),
    [
        ("-mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", "int8", "sdot", ARM),
        ("-mtriple=aarch64-linux-gnu -mcpu=cortex-a72", "int16", "smlal", ARM),
        ("-mtriple=aarch64-linux-gnu -mcpu=cortex-a72", "bfloat16", "fmla", ARM),
        ("-mcpu=haswell", "int16", "vpmaddwd", ["cc", "qemu-x86_64", "-cpu", "max"]),
        ("-mcpu=x86-64", "int8", "\tpmaddwd", HERE),
    ],
)
def test_other_processors_give_the_same_values(target, precision, instruction, tools):
    require_tools(tools)
    model, inputs = mixed_network()
    hone("compile", model, "--precision", precision, "-o", "here.tar")
    (want,) = run_package("here.tar", inputs)
    hone(
        "compile",
        model,
        "--precision",
        precision,
        "--target",
        f"llvm {target}",
        "--dump-code",
        "asm",
    )
    assert instruction in Path("module.tar.asm").read_text()
    got = np.frombuffer(run_with(tools, "module.tar", inputs), np.float32).reshape(want.shape)
    assert distance(got, want) < ERRORS[precision][0] * 10
    assert distance(got, reference(model, inputs)[0]) < ERRORS[precision][1]


@on_x86
@pytest.mark.parametrize(
    ("cpu", "precision", "instruction"),
    [
        ("cascadelake", "int16", "vpdpwssd"),
        ("alderlake", "int8", "vpdpbusd"),
        ("znver4", "bfloat16", "vdpbf16ps"),
    ],
)
def test_the_instruction_is_used(cpu, precision, instruction):
    flags = ["--precision", precision, "--target", f"llvm -mcpu={cpu}", "--dump-code", "asm"]
    hone("compile", mixed_network()[0], *flags)
    assembly = Path("module.tar.asm").read_text()
    assert instruction in assembly
    assert "vpmaddwd" not in assembly


@on_x86
def test_a_target_without_bfloat16_builds_without_its_instruction():
    flags = ["--precision", "bfloat16", "--dump-code", "asm"]
    hone("compile", mixed_network()[0], *flags, "--target", "llvm -mcpu=znver4 -mattr=-avx512bf16")
    assert "vdpbf16ps" not in Path("module.tar.asm").read_text()
    assert "-avx512bf16" in hone("inspect", "module.tar").stdout


@pytest.mark.parametrize("precision", ERRORS)
def test_rows_of_any_size_behave_as_in_float32(precision):
    x = floats(9, 40)
    x[:4] *= np.array([[0], [1e-30], [1e30], [1]], np.float32)
    x[4, 3], x[5, 39], x[6, 0] = np.inf, -np.inf, np.nan
    x[7], x[8] = 3, -3  # These are as long as a row can be, and parallel to a column.
    weights = np.sign(floats(40, 20)) * (0.5 + np.abs(floats(40, 20, seed=1)))
    weights[:, 0], weights[:, 1] = 2, 0
    model = save_model("m.onnx", [node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": weights})
    hone("compile", model, "--precision", precision)
    (got,), (want,) = run_package("module.tar", {"x": x}), reference(model, {"x": x})
    np.testing.assert_array_equal(got[[0, 4, 5, 6]], want[[0, 4, 5, 6]])
    for row in (1, 2, 3, 7, 8):
        assert distance(got[row], want[row]) < ERRORS[precision][1]


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("channels", [3, 20])
def test_an_infinity_stays_within_its_windows(precision, channels):
    x = floats(1, channels, 12, 14)
    x[0, 1, 4, 5], x[0, 0, 11, 13] = np.inf, np.nan
    weights = np.sign(floats(8, channels, 3, 3))
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4, strides=[2, 2])]
    model = save_model("m.onnx", nodes, {"x": x}, {"w": weights})
    hone("compile", model, "--precision", precision)
    (got,), (want,) = run_package("module.tar", {"x": x}), reference(model, {"x": x})
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    assert distance(got[finite], want[finite]) < ERRORS[precision][1]


def test_a_precision_is_tuned_and_locked_like_any_task(cnn):
    hone("tune", cnn[0], "--precision", "int8", "--trials", 16, "-o", "t.db")
    flags = ["--tuning-records", "t.db", "--require-tuned"]
    assert "--require-tuned" in error_of("compile", cnn[0], *flags)
    hone("compile", cnn[0], "--precision", "int8", *flags, "--write-lock", "m.lock", "-o", "a.tar")
    assert "unmeasured" in hone("compile", cnn[0], "--lock", "m.lock", "-o", "b.tar").stdout
    assert Path("a.tar").read_bytes() == Path("b.tar").read_bytes()
    assert "written for int8" in error_of(
        "compile", cnn[0], "--lock", "m.lock", "--precision", "int16"
    )


def test_an_unknown_precision_lists_the_known(cnn):
    assert "bfloat16" in hone("compile", cnn[0], "--precision", "int4", status=2).stderr
