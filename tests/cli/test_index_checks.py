"""--check-indices"""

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
from tflite_models import Writer, const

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
    hone("compile", model, "--check-indices", *flags)
    assert_close(run_package("module.tar", good, "--profile"), reference(model, good))
    for ids in ([0, 0, 10], [-11, 0, 0]):
        message = refusal({"ids": np.array(ids)})
        assert LABEL in message and "it takes -10 to 9" in message


def test_a_runner_reports_it():
    hone("compile", embedding(), "--check-indices")
    assert LABEL in refusal(
        {"ids": np.array([0, 10, 0])}, "--runner", shlex.quote(f"{HONE}-worker")
    )


def test_records_apply_with_and_without_the_checks():
    hone("tune", embedding(), "--check-indices", "--trials", 2, "-o", "t.db")
    for flags in ([], ["--check-indices"]):
        hone("compile", "m.onnx", "--tuning-records", "t.db", "--require-tuned", *flags)


def test_printed_text_keeps_its_checks():
    Path("m.ir").write_text(hone("inspect", embedding(), "--print-ir").stdout)
    hone("compile", "m.ir", "--check-indices")
    assert LABEL in refusal({"ids": np.array([0, 10, 0])})


def test_python_raises_and_can_go_on():
    module = api.compile(api.load(embedding()), check_indices=True)
    with pytest.raises(api.Error, match="out of range"):
        module.run({"ids": [0, 10, 0]})
    assert_close(module.run({"ids": [1, 2, 3]}), [np.maximum(TABLE[None, 1:4], 0)])


def test_firmware_gets_a_status():
    hone("compile", embedding(), "--check-indices", "--target", "c", "-f", "mlf")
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
    hone("compile", model, "--check-indices")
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
    hone("compile", model, "--check-indices")
    assert_close(run_package("module.tar", inputs), [TABLE[7:8]])
    assert "of_short" in refusal(inputs | {"c": np.array(False)})


def test_tflite_counts_no_index_from_the_end():
    writer = Writer()
    writer.op("GATHER", [const(TABLE), np.int32([0])], np.float32, "Gather")
    hone("compile", writer.save(), "--check-indices")
    assert "it takes 0 to 9" in refusal({"t1": np.int32([-1])})
