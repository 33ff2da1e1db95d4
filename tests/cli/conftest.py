import json
import os
import sqlite3
import subprocess
import tarfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
HONE = Path(os.environ.get("HONE", ROOT / "build/bin/hone")).resolve()
SHARED = ROOT.parent / "shared"


def hone(*args, status=0):
    result = subprocess.run(
        [HONE, *map(str, args)], capture_output=True, text=True, errors="replace", timeout=600
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def hone_json(*args):
    return json.loads(hone(*args, "--json").stdout)


def rows_of(database, sql, *parameters):
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        return connection.execute(sql, parameters).fetchall()


def error_of(*args):
    return hone(*args, status=4).stderr


def require_model(repository):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(repository, "tokenizer.json")
    except OSError as error:
        pytest.skip(f"Hugging Face does not serve {repository}: {error}")


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def save_model(path, nodes, inputs, constants=None, outputs=("y",), opset=20):
    """`inputs` maps names to arrays, or to lists of dimensions of a float input."""

    def describe(name, value):
        if isinstance(value, list):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value)
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, element, value.shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [describe(name, value) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def reference(model, inputs, optimize=True):
    options = onnxruntime.SessionOptions()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def assert_close(got, want, tolerance=1e-4, least=0):
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind == "f":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale + least)
        else:
            np.testing.assert_array_equal(ours, theirs)


def run_package(package, inputs, *flags):
    np.savez_compressed("in.npz", **inputs)
    hone("run", package, "-i", "in.npz", "-o", "out.npz", *flags)
    with np.load("out.npz") as arrays:
        return [arrays[f"output_{i}"] for i in range(len(arrays))]


def stored_bytes():
    with tarfile.open("module.tar") as archive:
        return archive.getmember("mod.params").size


def assert_matches_reference(model, inputs, *flags):
    hone("compile", model, "-o", "m.tar", *flags)
    assert_close(run_package("m.tar", inputs), reference(model, inputs))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a sweep, the quick set keeps every fifth case. That stride is prime to most parameters."""
    cases = Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if cases[item.function] % 5 != 0:
                item.add_marker(pytest.mark.slow)
            cases[item.function] += 1


@pytest.fixture(autouse=True)
def work_in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HONE_CACHE_DIR", str(tmp_path / "hone-cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "hone-data"))


@pytest.fixture
def cnn():
    """A small network and inputs for it."""
    nodes = [
        helper.make_node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["c1"], ["r1"]),
        helper.make_node("Conv", ["r1", "w2"], ["c2"], pads=[1, 1, 1, 1]),
        helper.make_node("Add", ["c2", "r1"], ["sum"]),
        helper.make_node("GlobalAveragePool", ["sum"], ["mean"]),
        helper.make_node("Flatten", ["mean"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w3"], ["y"]),
    ]
    weights = {
        "w1": floats(24, 3, 3, 3),
        "b1": floats(24),
        "w2": floats(24, 24, 3, 3),
        "w3": floats(24, 10),
    }
    inputs = {"x": floats(1, 3, 17, 13)}
    return save_model("cnn.onnx", nodes, inputs, weights), inputs
