"""Groupings of a model's calls: chosen by a job, stored, shared, locked and built."""

import json
import os
import shutil
from pathlib import Path

import onnx
import pytest
from conftest import (
    HONE,
    ROOT,
    assert_matches_reference,
    error_of,
    floats,
    hone,
    rows_of,
    save_model,
)
from onnx import helper
from scripted_worker import runner_flags

FIXTURES = ROOT / "tests/fixtures"
BASELINE = ["--target", "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64 -num-cores=1"]

needs_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the fixtures are for x86-64")


@pytest.fixture
def batched():
    """The tensor between its two layers is large only as a batch."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["wide"]),
        helper.make_node("Softmax", ["wide"], ["weights"]),
        helper.make_node("ReduceMax", ["weights", "axes"], ["y"]),
    ]
    inputs = {"x": floats(4, 1024, 2)}
    return save_model("batched.onnx", nodes, inputs, {"w": floats(2, 512), "axes": [2]}), inputs


@pytest.fixture
def depthwise():
    """Its result is channels-first, so the kernel may take in the last transpose."""
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], group=16, pads=[1] * 4)]
    inputs = {"x": floats(1, 16, 40, 40)}
    return save_model("depthwise.onnx", nodes, inputs, {"w": floats(16, 1, 3, 3)}), inputs


def grouping_of(model, *flags):
    hone("compile", model, *flags, "--report", "r.json")
    return json.loads(Path("r.json").read_text()).get("grouping", {})


def stored_groupings(database):
    return [json.loads(state) for (state,) in rows_of(database, "SELECT state FROM recipes")]


def test_a_large_batch_goes_in_slices_by_default(batched):
    model, inputs = batched
    assert list(grouping_of(model).values()) == ["sliced1"]
    assert_matches_reference(model, inputs)
    assert grouping_of(model, "--disabled-pass", "Regroup") == {}
    assert grouping_of(model, "-O", 2) == {}


def test_records_of_the_whole_batch_still_apply(batched):
    model, inputs = batched
    hone("tune", model, "-o", "t.db", "--trials", 4, "--disabled-pass", "Regroup")
    assert grouping_of(model, "--tuning-records", "t.db") == {}
    assert_matches_reference(model, inputs, "--tuning-records", "t.db", "--require-tuned")


def choice_of_a_job(model, call_power):
    """Too few trials would not time the groupings."""
    flags = ["--trials", 80, "--early-stopping", 1, *runner_flags(HONE, call_power=call_power)]
    hone("tune", model, "-o", "t.db", *flags)
    return max(stored_groupings("t.db"), key=lambda grouping: grouping["unix_time"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call_power", "options"),
    [(-1, []), (0, []), (0.2, ["joined"])],
    ids=["slower", "as_fast", "faster_by_little"],
)
def test_a_job_joins_calls_only_if_that_is_faster(depthwise, call_power, options):
    chosen = choice_of_a_job(depthwise[0], call_power)
    assert (list(chosen["choices"].values()), chosen["contested"]) == (options, {})
    assert grouping_of(depthwise[0], "--tuning-records", "t.db") == chosen["choices"]


def test_what_a_job_chose_is_built_shared_and_locked(depthwise):
    model, inputs = depthwise
    chosen = choice_of_a_job(model, call_power=1)
    assert (list(chosen["choices"].values()), chosen["contested"]) == (["joined"], {})

    hone("db", "export", "t.db", "-o", "all.jsonl")
    hone("db", "import", "all.jsonl", "-o", "imported.db")
    hone("db", "export", "t.db", "-o", "best.db")
    hone("db", "merge", "best.db", "imported.db", "-o", "merged.db")
    hone("db", "prune", "t.db", "--keep", 1)
    for database in ("t.db", "imported.db", "best.db", "merged.db"):
        flags = ["--tuning-records", database, "--require-tuned"]
        assert grouping_of(model, *flags) == chosen["choices"]
    assert_matches_reference(model, inputs, *flags, "--write-lock", "m.lock")
    hone("compile", model, "--lock", "m.lock", "-o", "locked.tar")
    assert Path("locked.tar").read_bytes() == Path("m.tar").read_bytes()


def test_a_lock_with_an_unknown_option_is_refused(batched):
    hone("compile", batched[0], "--write-lock", "m.lock")
    Path("m.lock").write_text(Path("m.lock").read_text().replace("sliced1", "diced"))
    assert "diced" in error_of("compile", batched[0], "--lock", "m.lock")


@needs_x86
def test_a_renamed_input_keeps_the_grouping_and_its_records(depthwise):
    renamed = onnx.load(depthwise[0])
    renamed.graph.input[0].name = renamed.graph.node[0].input[0] = "image"
    onnx.save(renamed, "renamed.onnx")
    flags = ["--tuning-records", shutil.copy(FIXTURES / "v3.db", "."), "--require-tuned", *BASELINE]
    assert_matches_reference("renamed.onnx", {"image": depthwise[1]["x"]}, *flags)
