"""Results that take the place of an operand, and inputs that are fetched ahead."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from budgets import ONE_CORE
from conftest import assert_matches_reference, floats, save_model
from onnx.helper import make_node as node

ROWS, WIDTH = 301, 200
each_extent = pytest.mark.parametrize(
    "rows", [f"rows={ROWS}", f"rows=1..{ROWS}"], ids=["static", "ranged"]
)


def workspace_in_tensors():
    with tarfile.open("m.tar") as archive:
        return json.load(archive.extractfile("mod.json"))["workspace_bytes"] / (4 * ROWS * WIDTH)


@each_extent
def test_a_residual_is_updated_where_it_lies(rows):
    nodes, weights = [node("MatMul", ["x", "first"], ["t0"])], {"first": floats(8, WIDTH)}
    for i in range(3):
        nodes += [
            node("MatMul", [f"t{i}", f"down{i}"], [f"low{i}"]),
            node("Tanh", [f"low{i}"], [f"bent{i}"]),
            node("MatMul", [f"bent{i}", f"up{i}"], [f"change{i}"]),
            node("Add", [f"change{i}", f"t{i}"], [f"t{i + 1}"]),
        ]
        weights |= {f"down{i}": floats(WIDTH, 8, seed=i) / 50, f"up{i}": floats(8, WIDTH, seed=i)}
    nodes.append(node("MatMul", ["t3", "down0"], ["y"]))
    model = save_model("m.onnx", nodes, {"x": ["rows", 8]}, weights)
    assert_matches_reference(model, {"x": floats(ROWS, 8)}, "--dim", rows, *ONE_CORE)
    assert 1 <= workspace_in_tensors() < 1.5


@each_extent
@pytest.mark.parametrize("other_read", ["product", "reversal", "later"])
def test_an_operand_that_is_read_elsewhere_stays_whole(rows, other_read):
    nodes = {
        "product": [node("MatMul", ["t", "square"], ["u"]), node("Add", ["u", "t"], ["v"])],
        "reversal": [
            node("Slice", ["t", "last", "beyond", "last", "last"], ["u"]),
            node("Sub", ["u", "t"], ["v"]),
        ],
        "later": [
            node("MatMul", ["x", "second"], ["u"]),
            node("Mul", ["u", "t"], ["both"]),
            node("MatMul", ["both", "square"], ["mixed"]),
            node("Add", ["mixed", "t"], ["v"]),
        ],
    }[other_read]
    weights = {
        "first": floats(8, WIDTH),
        "second": floats(8, WIDTH, seed=1),
        "square": floats(WIDTH, WIDTH) / 10,
        "last": np.array([-1]),
        "beyond": np.array([-WIDTH - 1]),
    }
    ends = [node("MatMul", ["v", "square"], ["y"]), node("Softmax", ["v"], ["z"])]
    nodes = [node("MatMul", ["x", "first"], ["t"]), *nodes, *ends]
    model = save_model("m.onnx", nodes, {"x": ["rows", 8]}, weights, outputs=("y", "z"))
    assert_matches_reference(model, {"x": floats(ROWS, 8) / 4}, "--dim", rows)


@pytest.mark.parametrize("rows", ["rows=90", "rows=1..128"], ids=["static", "ranged"])
def test_attention_on_large_inputs_fetches_its_next_head(rows):
    nodes = [
        node("Transpose", ["q"], ["queries"], perm=[0, 2, 1, 3]),
        node("Transpose", ["k"], ["keys"], perm=[0, 2, 3, 1]),
        node("Transpose", ["v"], ["values"], perm=[0, 2, 1, 3]),
        node("MatMul", ["queries", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "values"], ["y"]),
    ]
    model = save_model("m.onnx", nodes, {name: [16, "rows", 12, 32] for name in "qkv"})
    inputs = {name: floats(16, 90, 12, 32, seed=seed) for seed, name in enumerate("qkv")}
    assert_matches_reference(model, inputs, "--dim", rows, "--write-lock", "m.lock", *ONE_CORE)
    assert '"prefetch_batch ' in Path("m.lock").read_text()
