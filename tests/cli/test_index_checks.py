"""Indices, lengths and divisors that a model cannot take."""

import shlex
import subprocess
from pathlib import Path

import hone as api
import numpy as np
import pytest
from conftest import HONE, assert_close, error_of, floats, hone, reference, run_package, save_model
from firmware import unpack
from onnx import helper
from onnx.helper import make_node
from text_models import ints, one_node
from tflite_models import Operand, Writer, const
from tflite_models import reference as litert

TABLE = floats(10, 4)
LABEL = 'look*/up "%s" ??/\\'


def embedding():
    nodes = [
        make_node("Unsqueeze", ["ids", "zero"], ["wide"]),
        make_node("Gather", ["table", "wide"], ["rows"], name=LABEL),
        make_node("Relu", ["rows"], ["y"]),
    ]
    return save_model("m.onnx", nodes, {"ids": np.arange(3)}, {"table": TABLE, "zero": [0]})


def refusal(inputs, *flags):
    np.savez("bad.npz", **inputs)
    return error_of("run", "module.tar", "-i", "bad.npz", *flags)


@pytest.mark.parametrize(
    "flags", [[], ["--executor", "aot", "--runtime", "crt"], ["--target", "c"]]
)
def test_a_token_past_the_vocabulary_names_its_node(flags):
    model, good = embedding(), {"ids": np.array([9, -10, 0])}
    hone("compile", model, *flags)
    assert_close(run_package("module.tar", good, "--profile"), reference(model, good))
    for ids in ([0, 0, 10], [-11, 0, 0]):
        message = refusal({"ids": np.array(ids)})
        assert LABEL in message and "it takes -10 to 9" in message


@pytest.mark.parametrize("key", ['"check-indices": false', '"no_check_indices": true', None])
def test_without_checks_a_gather_clamps(key):
    Path("unchecked.json").write_text(f"{{{key}}}")
    hone("compile", embedding(), *(["--config", "unchecked"] if key else ["--no-check-indices"]))
    got = run_package("module.tar", {"ids": ints(10, -11, 4)})
    assert_close(got, [np.maximum(TABLE[None, [9, 0, 4]], 0)])


def test_without_checks_a_scatter_drops_and_a_division_gives_zero():
    def run(model, feeds):
        return api.compile(api.load(model), check_indices=False).run(feeds)

    x, updates = floats(3, 4), floats(1, 4)
    got = run(*one_node("ScatterElements", [x, ints([3, -4, 2**40, 1]), updates], fed=3))
    x[1, 3] = updates[0, 3]
    assert_close(got, [x], tolerance=0)
    assert_close(run(*one_node("Div", [ints(7, 7), ints(0, 2)], fed=2)), [ints(0, 3)])


def test_a_runner_reports_it():
    hone("compile", embedding())
    assert LABEL in refusal(
        {"ids": np.array([0, 10, 0])}, "--runner", shlex.quote(f"{HONE}-worker")
    )


def test_records_apply_with_and_without_the_checks():
    hone("tune", embedding(), "--trials", 2, "-o", "t.db")
    for flags in ([], ["--no-check-indices"]):
        hone("compile", "m.onnx", "--tuning-records", "t.db", "--require-tuned", *flags)


def test_printed_text_keeps_its_checks():
    Path("m.ir").write_text(hone("inspect", embedding(), "--print-ir").stdout)
    hone("compile", "m.ir")
    assert LABEL in refusal({"ids": np.array([0, 10, 0])})


def test_python_raises_and_can_go_on():
    module = api.compile(api.load(embedding()))
    with pytest.raises(api.Error, match="out of range"):
        module.run({"ids": [0, 10, 0]})
    assert_close(module.run({"ids": [1, 2, 3]}), [np.maximum(TABLE[None, 1:4], 0)])


def test_firmware_gets_a_status():
    hone("compile", embedding(), "--target", "c", "-f", "mlf")
    unpack("module.tar")
    Path("main.c").write_text("""
        #include "tvmgen_default.h"
        static int64_t workspace[TVMGEN_DEFAULT_WORKSPACE_SIZE], ids[] = {0, 10, 0};
        static float y[12];
        int main(void) {
          return hone_default_invoke(workspace, (const void*[]){ids}, (void*[]){y}) != 1000;
        }""")
    (header,) = Path().rglob("tvmgen_default.h")
    assert "Status 1000: node" in header.read_text()
    sources = ["main.c", *Path().rglob("default_lib*.c")]
    subprocess.run(["cc", "-Wall", "-Werror", "-I", header.parent, *sources, "-lm"], check=True)
    subprocess.run(["./a.out"], check=True)


@pytest.mark.parametrize(
    ("op", "good", "bad", "updates"),
    [
        ("GatherElements", [[9, -10, 0, 1]], [[0, 0, 10, 0]], None),
        ("GatherND", [[9, -4]], [[3, 4]], None),
        ("ScatterElements", [[9, -10, 0, 1]], [[0, -11, 0, 0]], floats(1, 4)),
        ("ScatterND", [[9, 3]], [[4, 9]], floats(1)),
    ],
)
def test_each_operator_that_takes_indices(op, good, bad, updates):
    inputs = {"x": TABLE, "i": np.array(good)} | ({} if updates is None else {"u": updates})
    model = save_model("m.onnx", [make_node(op, list(inputs), "y", name="it")], inputs)
    hone("compile", model)
    assert_close(run_package("module.tar", inputs), reference(model, inputs))
    assert "node 'it'" in refusal(inputs | {"i": np.array(bad)})


def test_a_branch_that_is_not_taken_is_not_checked():
    def branch(table):
        result = [helper.make_empty_tensor_value_info(f"of_{table}")]
        gather = make_node("Gather", [table, "i"], [f"of_{table}"])
        return helper.make_graph([gather], table, [], result)

    node = make_node("If", "c", "y", then_branch=branch("long"), else_branch=branch("short"))
    inputs = {"c": np.array(True), "i": np.array([7])}
    model = save_model("m.onnx", [node], inputs, {"long": TABLE, "short": TABLE[:2]})
    hone("compile", model)
    assert_close(run_package("module.tar", inputs), [TABLE[7:8]])
    assert "of_short" in refusal(inputs | {"c": np.array(False)})


def test_tflite_counts_no_index_from_the_end():
    writer = Writer()
    writer.op("GATHER", [const(TABLE), np.int32([0])], np.float32, "Gather")
    hone("compile", writer.save())
    assert "it takes 0 to 9" in refusal({"t1": np.int32([-1])})


N = np.int32
CACHE, ROWS = floats(1, 1, 6, 4), floats(1, 1, 2, 4)
BOXES = [np.abs(floats(1, 3, 4)), floats(1, 1, 3), ints(3)]
RNN = [floats(4, 1, 3), floats(1, 2, 3), floats(1, 2, 2), None]

# The operator, its inputs, a bad last input, and its attributes.
ONNX_VALUES = [
    ("Div", [ints(7, -7), ints(2, -3)], ints(2, 0), {}),
    ("Mod", [N([7, -7]), N([2, -3])], N([0, 1]), {}),
    ("Mod", [np.uint8([7]), np.uint8([2])], np.uint8([0]), {"fmod": 1}),
    ("TensorScatter", [CACHE, ROWS, ints(4)], ints(5), {"opset": 24}),
    ("TensorScatter", [CACHE, ROWS, ints(5)], ints(-1), {"opset": 24, "mode": "circular"}),
    ("RNN", [*RNN, N([4])], N([5]), {"hidden_size": 2}),
    ("ReverseSequence", [floats(3, 2), ints(3, 1)], ints(4, 1), {}),
    ("NonMaxSuppression", [*BOXES, np.float32([1])], np.float32([1.5]), {}),
    (
        "RotaryEmbedding",
        [ROWS, *np.hsplit(TABLE, 2), ints([0, 9])],
        ints([0, -1]),
        {"opset": 23},
    ),
    ("Attention", [ROWS, CACHE, CACHE, None, None, None, ints(6)], ints(7), {"opset": 24}),
    ("MaxUnpool", [floats(1, 1, 2), ints([[0, 2]])], ints([[0, 3]]), {"kernel_shape": [2]}),
    ("RoiAlign", [CACHE, np.float32([[0, 0, 2, 2]]), ints(0)], ints(1), {}),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("op", "inputs", "bad", "attributes"), ONNX_VALUES)
def test_a_bad_value_names_its_onnx_node(op, inputs, bad, attributes):
    model, feeds = one_node(op, inputs, fed=len(inputs), **attributes)
    module = api.compile(api.load(model))
    with pytest.raises(api.Error, match="node 'y0'") as caught:
        module.run(feeds | {list(feeds)[-1]: bad})
    assert caught.value.kind is api.ErrorKind.BAD_VALUE
    assert_close(module.run(feeds), reference(model, feeds))


# The operator, its inputs, its result, and a bad value of the last input that is fed.
TFLITE_VALUES = [
    ("DIV", [N([7, -7]), N([2, -3])], N, N([2, 0])),
    ("FLOOR_DIV", [N([7, -7]), N([2, 3])], N, N([0, 3])),
    ("FLOOR_MOD", [N([7, -7]), N([2, 3])], N, N([2, 0])),
    ("POW", [N([7, -7]), N([2, 3])], N, N([2, -1])),
    ("SEGMENT_SUM", [floats(3, 2), N([0, 0, 1])], np.float32, N([1, 0, 1])),
    ("UNSORTED_SEGMENT_SUM", [floats(3, 2), N([1, -1, 0]), const([2])], np.float32, N([1, 2, 0])),
    ("RSQRT", [Operand(np.int8([5, 90]), 0.1)], Operand(np.int8, 0.02), np.int8([5, -1])),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("op", "inputs", "result", "bad"), TFLITE_VALUES)
def test_what_litert_refuses_names_its_node(op, inputs, result, bad):
    writer = Writer()
    writer.op(op, inputs, result, "Div" if op == "DIV" else None)
    module = api.compile(api.load(writer.save(), max_extent=8))
    wrong = writer.feeds | {list(writer.feeds)[-1]: bad}
    if op != "DIV":  # That one ends the process.
        with pytest.raises(RuntimeError):
            litert("m.tflite", wrong)
    with pytest.raises(api.Error, match=f"node 't{len(inputs)}'"):
        module.run(wrong)
    assert_close(module.run(writer.feeds), litert("m.tflite", writer.feeds))


def test_a_run_makes_up_an_input_only_on_request():
    model, feeds = one_node("Div", [ints(7, 8), ints(2, 3)], fed=2)
    hone("compile", model)
    message = refusal({"x0": feeds["x0"]}, "-o", "out.npz")
    assert "bad.npz has no 'x1'" in message and "--fill-mode" in message
    assert not Path("out.npz").exists()
    assert_close(run_package("module.tar", {"x0": ints(7, 8)}, "--fill-mode", "ones"), [ints(7, 8)])


def test_made_up_indices_are_no_error():
    hone("compile", embedding())
    assert "mean" in hone("run", "module.tar", "--print-time").stdout
